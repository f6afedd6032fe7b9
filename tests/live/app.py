"""The app, as the processes that an administrator starts."""

import gzip
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.live.site import eventually


def command(*words):
    return [sys.executable, "-m", "allred", *map(str, words)]


def run(project, action, *words):
    """What it printed."""
    arguments = command("cytomine", action, "--image", project.image, *words)
    done = subprocess.run(arguments, env=os.environ | project.app.environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def watching(environment, *words, is_ready="Watching project"):
    """The process of `allred cytomine watch`, with a function `log`. Unless killed, it must end well."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as output:
        process = subprocess.Popen(
            command("cytomine", "watch", *words), env=os.environ | environment, stdout=output, stderr=output
        )
        process.log = Path(folder, "log").read_text
        try:
            eventually(lambda: is_ready in process.log() or process.poll() is not None)
            yield process
            if process.poll() is None:
                process.terminate()
                assert process.wait(60) == 0
            assert "Traceback" not in process.log()
            assert environment["CYTOMINE_PRIVATE_KEY"] not in process.log()
        finally:
            process.kill()
            process.wait()
            print(process.log())


def tumor_nuclei(table):
    """Sorted x, y and grade."""
    rows = [line.split(",") for line in gzip.decompress(table).decode().splitlines()[1:]]
    return sorted((float(x), float(y), grade) for x, y, tumor, grade, *_ in rows if tumor == "1")

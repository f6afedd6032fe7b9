"""Runs a built image more strictly than Singularity or Kubernetes would."""

import json
import shlex
import subprocess
from pathlib import Path

STRANGER = "4321:4321"


class Image:
    def __init__(self, folder: Path):
        self.tar = folder / "image.tar"
        self.root = (folder / "root").resolve()
        self.config = json.loads((folder / "inspection.json").read_text())["Docker"]["config"]

    def command(self, *arguments, user=STRANGER, cwd="/", mounts=None, environment=None, entrypoint=None):
        """Nothing is writable, not even /tmp, but the mounts that are marked "rw"."""
        root = self.root
        steps = [
            ["mount", "--bind", "-o", "ro", root, root],
            ["mount", "-t", "proc", "proc", root / "proc"],
            ["mount", "--bind", "/dev/null", root / "dev/null"],
        ]
        (root / "dev/null").touch()
        for inside, (outside, mode) in (mounts or {}).items():
            (target := root / inside.lstrip("/")).mkdir(exist_ok=True)
            steps.append(["mount", "--bind", "-o", mode, outside, target])
        variables = [*(self.config["Env"] or []), *map("=".join, (environment or {}).items())]
        start = [*(entrypoint or self.config["Entrypoint"]), *(arguments or self.config["Cmd"] or [])]
        steps.append(["exec", "chroot", f"--userspec={user}", root, "env", "-iC", cwd, *variables, *start])
        return ["unshare", "--mount", "sh", "-ec", "\n".join(shlex.join(map(str, step)) for step in steps)]

    def run(self, *arguments, **options):
        return subprocess.run(self.command(*arguments, **options), capture_output=True, text=True)

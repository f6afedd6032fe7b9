"""The command line that the launch form, the server and the software router make of descriptor.json."""

import json
import shlex
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DESCRIPTOR = json.loads((ROOT / "descriptor.json").read_text(encoding="utf-8"))


def arguments(server, job_user, **form):
    """What reaches the container's entry point, the template's leading words included."""
    inputs = {each["id"]: each for each in DESCRIPTOR["inputs"]}
    assert not [name for name in form if inputs[name].get("set-by-server")]
    # The form omits unticked boxes and emptied fields.
    values = {name: value for name, value in form.items() if value is not False and value is not None} | {
        "cytomine_host": server.url,
        "cytomine_public_key": job_user.public_key,
        "cytomine_private_key": job_user.private_key,
        "cytomine_id_project": server.project.id,
        "cytomine_id_software": server.software,
    }
    line = DESCRIPTOR["command-line"]
    for name, each in inputs.items():
        value = _text(values.get(name, each.get("default-value", "")))
        assert value or each.get("optional"), f"{name} is required"
        key, flag = (
            each.get(field, default).replace("@ID", name.upper()).replace("@id", name)
            for field, default in (("value-key", "[@ID]"), ("command-line-flag", ""))
        )
        if value or not server.profile.is_oldest:
            line = line.replace(key, f"{flag} {value}" if value else "")
    return shlex.split(line)


def command(server, job_user, **form):
    return [sys.executable, str(ROOT / "run.py"), *arguments(server, job_user, **form)]


def _text(value):
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return json.dumps(value) if isinstance(value, bool) else str(getattr(value, "id", value))

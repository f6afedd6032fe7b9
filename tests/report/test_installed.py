import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.full
CHECKOUT = Path(__file__).resolve().parents[2]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


def git_url(_):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_when_installed_outside_the_checkout(source, tmp_path):
    site = tmp_path / "site"
    reusing_dependencies = "--no-deps", "--no-build-isolation", "--no-index"
    python("-m", "pip", "install", *reusing_dependencies, "--target", site, source(tmp_path))
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert python("-c", "import allred; print(allred.__file__)", **elsewhere).startswith(str(site))
    assert "Found: Positive" in python(site / "bin" / "allred", "demo", **elsewhere)
    assert "data:image/jpeg" in (tmp_path / "demo" / "report.html").read_text()

"""The check that the publishing workflow makes before it builds."""

import subprocess
import sys

import pytest

from allred import __version__
from tests.standin.router import DESCRIPTOR, ROOT

USER, NAME = DESCRIPTOR["container-image"]["image"].split("/")
TAG = f"v{__version__}"


def release_name(*words):
    return subprocess.run(
        [sys.executable, ROOT / "container" / "release-name", *words], capture_output=True, text=True
    )


def test_the_image_is_named_after_the_repository_in_lower_case():
    assert release_name(USER, f"lab/{NAME.upper()}", TAG).stdout == f"{USER}/{NAME}:{TAG}\n"


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (("", f"lab/{NAME}", TAG), "DOCKERHUB_USERNAME"),
        (("someone", f"lab/{NAME}", TAG), "descriptor.json"),
        ((USER, "lab/renamed", TAG), "descriptor.json"),
        ((USER, f"lab/{NAME}", "v0.0.0"), __version__),
    ],
)
def test_a_release_that_the_router_would_miss_or_misname_is_refused(words, remedy):
    done = release_name(*words)
    assert done.returncode == 1 and not done.stdout and remedy in done.stderr

import pytest

from tests.cytomine.lab import Lab
from tests.standin import PROFILES


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    """A result that cannot be published is saved in the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def lab():
    with Lab("grails") as server:
        yield server


@pytest.fixture(params=[pytest.param("grails-3.0", marks=pytest.mark.full), "grails"])
def job_lab(request):
    """Each generation that can launch a job."""
    with Lab(request.param) as server:
        yield server


@pytest.fixture(
    params=[name if name == "monorepo" else pytest.param(name, marks=pytest.mark.full) for name in PROFILES]
)
def any_lab(request):
    """Each generation. The quick suite takes the one that differs most from that of `lab`."""
    with Lab(request.param) as server:
        yield server

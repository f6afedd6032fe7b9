import pytest

from tests.cytomine.lab import Lab
from tests.standin import PROFILES


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    """A result that cannot be published is saved in the working directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def lab():
    with Lab("grails") as server:
        yield server


@pytest.fixture(params=[name for name, profile in PROFILES.items() if not profile.is_java])
def job_lab(request):
    """Each generation that can launch a job."""
    with Lab(request.param) as server:
        yield server


@pytest.fixture(params=PROFILES)
def any_lab(request):
    with Lab(request.param) as server:
        yield server

import shutil

import pytest

from tests.training.sets import write_set


@pytest.fixture(scope="session")
def drawn_set(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("training") / "set")


@pytest.fixture
def own_set(drawn_set, tmp_path):
    """A copy that the test may change."""
    return shutil.copytree(drawn_set, tmp_path / "set")

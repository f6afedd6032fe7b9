from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real images, papers and references that lies beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("../shared is absent; it holds the real images")
    return SHARED


@pytest.fixture(scope="session")
def data(shared):
    return shared / "data"

import pytest

from allred.slides.readers import pyramid, segments


@pytest.fixture(autouse=True)
def _decoded_like_a_large_slide(monkeypatch):
    """The files here are small, and would otherwise never be reduced in the decoder or by a level."""
    for module in segments, pyramid:
        monkeypatch.setattr(module, "EXACT_UP_TO_PX", 0)

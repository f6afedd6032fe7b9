import pytest

from allred.slides.readers import segments


@pytest.fixture(autouse=True)
def _decoded_like_a_large_slide(monkeypatch):
    """The files here are small, and would otherwise never be reduced inside the JPEG decoder."""
    monkeypatch.setattr(segments, "_EXACT_UP_TO_PX", 0)

"""A site whose image server refuses large pictures."""

import numpy as np
import pytest

from allred.cytomine.server.credentials import Credentials
from allred.cytomine.server.gateway import Gateway
from allred.cytomine.server.records import Image
from allred.cytomine.server.remote_slide import RemoteSlide
from allred.errors import AllredError
from allred.slides.slide import Box
from tests.cytomine.lab import synthetic
from tests.standin.messages import Refusal


@pytest.fixture
def wide(lab, monkeypatch):
    """A slide of several windows, and the same through the server."""
    monkeypatch.setenv("ALLRED_RETRY_PAUSE_S", "0.001")
    monkeypatch.setattr("allred.cytomine.server.remote_slide.EXACT_UP_TO_PX", 0)
    image = lab.add_image(synthetic(2300, 200))
    gateway = Gateway(Credentials(lab.url, lab.manager.public_key, lab.manager.private_key))
    return image.slide, RemoteSlide(gateway, gateway.get(f"imageinstance/{image.id}.json", Image), "wide")


def test_an_overview_is_made_from_windows(lab, wide):
    lab.intercept = lambda r, serve: Refusal(400, "Too large").reply if "maxSize" in r.query else serve()
    local, remote = (slide.overview(1150).astype(int) for slide in wide)
    assert remote.shape == local.shape
    assert np.abs(remote - local).mean() < 2 < np.abs(remote[:, ::-1] - local).mean()


@pytest.mark.parametrize("status", [500, 503])
def test_a_sick_server_is_not_asked_for_all_of_a_large_slide(lab, wide, status):
    _, remote = wide
    remote.width_px, remote.height_px = 200_000, 80_000
    lab.intercept = lambda *_: Refusal(status, "Busy").reply
    with pytest.raises(AllredError, match=str(status)):
        remote.overview(8192)
    assert not lab.windows()


def test_a_site_with_a_low_limit_on_windows_gets_smaller_ones(lab, wide):
    lab.intercept = lambda _, serve: (
        Refusal(400, "Too large").reply if lab.windows()[-1][2] > 2048 else serve()
    )
    local, remote = (slide.read(Box(0, 0, 2300, 200), 1) for slide in wide)
    assert np.array_equal(remote, local)

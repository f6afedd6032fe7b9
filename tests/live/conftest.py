"""Each test runs against the stand-in, and against the server that the environment names."""

from contextlib import ExitStack

import pytest

from allred.slides.synthetic import draw_slide
from tests.live.site import Account, Project, accounts_of_environment
from tests.standin import StandIn


@pytest.fixture(scope="session")
def slide_file(tmp_path_factory):
    """With enough nuclei for some dots to be grouped."""
    return draw_slide(1536, 1152, stroma_share=0.1).save(tmp_path_factory.mktemp("live") / "drawn.tif")


@pytest.fixture(
    params=[
        "monorepo",
        pytest.param("java-5", marks=pytest.mark.full),
        pytest.param("server", marks=pytest.mark.full),
    ]
)
def project(request, slide_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        if request.param != "server":
            server = stack.enter_context(StandIn(request.param))
            monkeypatch.setenv("no_proxy", "127.0.0.1")
            monkeypatch.setenv("ALLRED_RETRY_PAUSE_S", "0.05")
            users = server.manager, server.add_user("app"), server.add_user("member")
            accounts = [Account(server.url, f"{user.public_key}:{user.private_key}") for user in users]
        elif not (accounts := accounts_of_environment()):
            pytest.skip("ALLRED_LIVE_HOST names no server")
        scratch = Project(*accounts)
        stack.callback(scratch.delete)
        scratch.create(slide_file)
        yield scratch

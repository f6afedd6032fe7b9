"""The private key stays secret, and a host without a scheme means https."""

import gzip
import logging
import ssl

import pytest
import trustme

from allred.cytomine.actions import task as analysis
from tests.cytomine.lab import Lab
from tests.standin import StandIn
from tests.standin.messages import Reply


def everything_written(lab):
    files = [row["content"] for row in (*lab.files.values(), *lab.job_files.values())]
    unpacked = [gzip.decompress(file) if file[:2] == b"\x1f\x8b" else file for file in files]
    return repr([unpacked, [(r.path, r.query, r.headers.items(), r.body) for r in lab.requests]])


def test_the_key_is_in_no_log_request_or_file(any_lab, caplog):
    caplog.set_level(logging.DEBUG)
    image, _ = any_lab.add_outlined()
    ran = (any_lab.score if any_lab.profile.is_java else any_lab.launch)(image).succeeded()
    assert "user/current.json" in caplog.text
    assert ran.user.private_key not in caplog.text + ran.output + everything_written(any_lab)


def test_the_key_is_in_no_error_or_traceback(lab, monkeypatch):
    image, _ = lab.add_outlined()
    user = lab.add_job(lab.manager)
    echo = Reply({"errors": f"Bad key {user.private_key}"}, 500)
    lab.intercept = lambda request, serve: echo if "window" in request.path else serve()
    said = lab.launch(image, user=user).failed("Bad key").output

    def crash(*_):
        raise RuntimeError(user.private_key)

    monkeypatch.setattr(analysis, "analyze", crash)
    crashed = lab.launch(image, user=user)
    assert "Traceback" in crashed.output
    assert (user.job["status"], "RuntimeError" in crashed.comment) == (4, True)
    assert user.private_key not in said + crashed.output + everything_written(lab)


def test_wrong_keys_are_named_and_not_shown(any_lab):
    ran = any_lab.command("score", "--project", any_lab.project, CYTOMINE_PRIVATE_KEY="wrong-secret")
    assert "wrong-secret" not in ran.failed("API keys").output


def test_no_signature_follows_a_redirect_to_another_host(any_lab):
    lab = any_lab
    image, _ = lab.add_outlined()
    with StandIn() as other:
        pictures = {}

        def redirect_pictures(request, serve):
            reply = serve()
            if not request.path.endswith(".png") or reply.status != 200:
                return reply
            pictures[request.path] = reply
            return Reply(b"", 302, {"Location": f"{other.url}/api/{request.path}"})

        lab.intercept, other.intercept = redirect_pictures, lambda request, serve: pictures[request.path]
        lab.score(image).succeeded()
        assert other.requests
        assert not any("Authorization" in request.headers for request in other.requests)

        other.requests.clear()
        lab.intercept = lambda request, serve: Reply(
            b"", 307, {"Location": f"{other.url}/api/{request.path}"}
        )
        lab.score(image).failed("redirected", other.url)
        assert not other.requests


def test_a_bare_host_means_https_with_a_checked_certificate(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Lab(tls=tls) as lab:
        image, _ = lab.add_outlined()
        lab.score(image, "--host", lab.host).failed("certificate", "REQUESTS_CA_BUNDLE")
        assert not lab.requests
        lab.score(image, "--host", f"{lab.host}/#/project/1", REQUESTS_CA_BUNDLE="ca.pem").succeeded()


@pytest.mark.parametrize("host", ["{}", "https://{}"])
def test_https_never_falls_back_to_http(lab, host):
    lab.command("score", "--project", lab.project, "--host", host.format(lab.host)).failed("https://")
    assert not lab.requests

"""HTTP and signatures."""

import base64
import hmac
import json
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.standin import annotation_api, metadata_api, project_api, setup_api  # noqa: F401 (they add the routes)
from tests.standin.messages import Reply, Request, dispatch
from tests.standin.profiles import PROFILES
from tests.standin.store import Store


class StandIn(Store):
    """A context manager. Its data are plain attributes, for a test to arrange and to inspect."""

    def __init__(self, profile="grails", tls=None):
        super().__init__(PROFILES[profile])
        self.requests = []
        self.delay_s = 0.0
        self.intercept = None
        """Called with the request and a function that serves it; returns a `Reply`, or None to hang up."""
        self._crashes = []
        self._lock = threading.Lock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.answer = self._answer
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.host = f"127.0.0.1:{self._http.server_port}"
        self.url = f"http{'s' * bool(tls)}://{self.host}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        self.slides.close()
        assert not self._crashes, self._crashes[0]

    def environment(self, user=None):
        user = user or self.manager
        keys = {"CYTOMINE_PUBLIC_KEY": user.public_key, "CYTOMINE_PRIVATE_KEY": user.private_key}
        return {"CYTOMINE_HOST": self.url, **keys}

    def writes(self):
        return [request for request in self.requests if request.method != "GET"]

    def windows(self):
        """The x, y, width and height of each that was asked for."""
        paths = [request.path for request in self.requests if "/window-" in request.path]
        return [tuple(map(int, path.removesuffix(".png").split("-")[1:])) for path in paths]

    def _answer(self, method, target, headers, body):
        parts = urlsplit(target)
        request = Request(
            method, parts.path.removeprefix("/api/"), dict(parse_qsl(parts.query)), headers, body
        )
        request.user = self._signer(request, target)
        self.requests.append(request)
        time.sleep(self.delay_s)
        try:
            return (
                self.intercept(request, lambda: self._serve(request))
                if self.intercept
                else self._serve(request)
            )
        except Exception:
            self._crashes.append(traceback.format_exc())
            return Reply({"errors": "The stand-in crashed"}, 418)

    def _serve(self, request):
        if request.user is None:
            if self.profile.is_oldest:
                return Reply(b"", 302, {"Location": f"{self.url}/login/auth"})
            return Reply({"errors": "Unauthorized"}, 401)
        if request.path.endswith(".png"):
            return dispatch(self, request)
        with self._lock:
            return dispatch(self, request)

    def _signer(self, request, target):
        headers = request.headers
        public_key, _, signature = headers.get("Authorization", "").removeprefix("CYTOMINE ").partition(":")
        lines = [request.method, "", headers.get("Content-Type", ""), headers.get("Date", "")]
        text = "\n".join(lines + [target] * self.profile.signs_path).encode()
        for user in list(self.users.values()):
            expected = base64.b64encode(hmac.digest(user.private_key.encode(), text, "sha1")).decode()
            if (public_key, signature) == (user.public_key, expected) and "Date" in headers:
                return user
        return None


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        """A client that gave up, or was killed, is expected."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        reply = (
            self.server.answer(self.command, self.path, self.headers, body) if len(body) == length else None
        )
        if reply is None or reply.cut_at is not None:
            self.close_connection = True
        if reply is None:
            return
        is_json = not isinstance(reply.content, bytes)
        content = json.dumps(reply.content).encode() if is_json else reply.content
        self.send_response(reply.status)
        kind = "application/json" if is_json else "application/octet-stream"
        for name, value in {"Content-Type": kind, "Content-Length": len(content), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[: reply.cut_at])

    do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass

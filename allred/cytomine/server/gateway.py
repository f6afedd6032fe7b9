"""Signed HTTP to one server. No other module imports the Cytomine client.

The client signs the requests. Its transport is not used: that has no timeout, turns every failure into
`False`, is one object for the whole process, and logs whole replies, keys included, at the debug level.
"""

import base64
import copy
import hmac
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from email.utils import format_datetime
from http import HTTPStatus
from typing import Annotated, Any, Self, TypeVar

import msgspec
import requests
from cytomine.cytomine import CytomineAuth

from allred.cytomine.server.credentials import Credentials
from allred.cytomine.server.faults import Broken, Outage, Refused, Unsettled, check
from allred.errors import AllredError

T = TypeVar("T")
Query = Mapping[str, Any]
_Seconds = Annotated[float, msgspec.Meta(gt=0, le=3600)]

ATTEMPTS = 6
# Longer than the 60 s after which Cytomine's proxy gives up, so that its answer arrives first.
_TIMEOUT = "ALLRED_TIMEOUT_S", 90.0
_FIRST_PAUSE = "ALLRED_RETRY_PAUSE_S", 1.0
_CONNECT_TIMEOUT_S = 15.0
# A server that answers with a fault is up, and waiting long will not mend it.
_SHARE_OF_PAUSE_WHILE_UP = 0.1
# A wrong address looks like an outage, and is the likelier at the first request.
_SIGN_IN_ATTEMPTS = 3
_QUOTE_CHARACTERS = 160
_BATCH_WITH_A_REFUSAL = b"invalid json string"
_LATE_COMMIT_LOOKS, _LATE_COMMIT_PAUSES = 2, 5


class Gateway:
    """Safe to use from several threads."""

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.attempts = ATTEMPTS
        self.timeout_s, self.first_pause_s = _seconds(*_TIMEOUT), _seconds(*_FIRST_PAUSE)
        self.quotes_server = True
        """Off in a blinded project, since a server's error may name a file."""
        self.stopped = threading.Event()
        """Set to end all waiting and trying again."""
        self.has_met_outage = False
        """Something was given up because the server was away, so the work is worth doing again later."""
        self.drawing = threading.Lock()
        """Held by the one writer of annotations, among twins too: parallel batches deadlock the server."""
        self._broken_routes: set[str] = set()
        self._api = f"{credentials.origin}/api/"
        self._sign: Callable[..., Any] = CytomineAuth(
            credentials.public_key, credentials.private_key, self._api, "/api/"
        )
        self._of_thread = threading.local()
        self._doubtful_writes = 0

    def sign_in(self, kind: type[T]) -> T:
        """Find the signature that this server accepts, and return the owner of the keys."""
        for signature in self._sign, self._sign_without_path:
            self._sign = signature
            try:
                return self.retried(
                    lambda: self.send("GET", "user/current.json", kind), most=_SIGN_IN_ATTEMPTS
                )
            except Refused as error:
                refusal = error
        if refusal.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise AllredError(
                f"{self.credentials.origin} did not accept the API keys. Copy both from your account page."
            )
        raise AllredError(f"{refusal} Check the server's address and the API keys.")

    @property
    def is_monorepo(self) -> bool:
        """Known after signing in."""
        return not isinstance(self._sign, CytomineAuth)

    def stop(self) -> None:
        """Safe in a signal's handler, which may run while this thread holds the event's lock in a pause."""
        setter = threading.Thread(target=self.stopped.set)
        setter.start()
        setter.join(1)

    def twin(self, attempts: int | None = None) -> Self:
        """Signed in alike, but with connections of its own, and not stopped."""
        twin = copy.copy(self)
        twin.attempts = attempts or self.attempts
        twin.stopped, twin._of_thread = threading.Event(), threading.local()
        twin.has_met_outage, twin._broken_routes = False, set()
        return twin

    def get(self, path: str, kind: type[T], query: Query | None = None) -> T:
        return self.retried(lambda: self.send("GET", path, kind, query=query))

    def get_if_there(self, path: str, kind: type[T]) -> T | None:
        """None if the server has no such object."""
        try:
            return self.get(path, kind)
        except Refused as refusal:
            if not refusal.is_absence:
                raise
            return None

    def get_if_served(self, path: str, kind: type[T]) -> T | None:
        """As `get_if_there`, but also None if the route is broken, as the monorepo's for tags is."""
        route = re.sub(r"\d+", "", path)
        try:
            return None if route in self._broken_routes else self.get_if_there(path, kind)
        except Broken:
            self._broken_routes.add(route)
            return None

    def create(self, path: str, body: object) -> bool:
        """One attempt. False if the object exists already, as when an earlier attempt arrived late."""
        try:
            self.send("POST", path, object, body)
        except Refused as refusal:
            if refusal.status != HTTPStatus.CONFLICT:
                raise
            return False
        return True

    def delete(self, path: str) -> None:
        try:
            self.retried(lambda: self._request("DELETE", path, None))
        except Refused as refusal:
            if not refusal.is_absence:  # an attempt that seemed to fail had worked
                raise

    def download(self, paths: Sequence[str], decode: Callable[[bytes], T], query: Query | None = None) -> T:
        """From the first path that works. `decode` raises `Unsettled` for content worth asking for again."""

        def attempt() -> T:
            faults: list[AllredError] = []
            for path in paths:
                try:
                    # Older servers redirect to their image server; requests drops the signature on the way.
                    return decode(self._request("GET", path, query, allow_redirects=True))
                except (Unsettled, Refused) as fault:
                    faults.append(fault)
            raise min(faults, key=lambda fault: isinstance(fault, Refused))

        return self.retried(attempt)

    def send(
        self,
        method: str,
        path: str,
        kind: type[T],
        body: object = None,
        query: Query | None = None,
        file: tuple[str, bytes] | None = None,
    ) -> T:
        """One attempt. Only the caller knows whether a write is safe to repeat."""
        files = file and {"files[]": (*file, "application/octet-stream")}
        try:
            content = self._request(method, path, query, json=body, files=files)
        except Outage:
            self._doubtful_writes += method == "POST"
            raise
        try:
            return msgspec.json.decode(content or b"{}", type=kind, strict=False)
        except (msgspec.DecodeError, UnicodeError) as error:
            if content == _BATCH_WITH_A_REFUSAL:
                raise Unsettled(f"Cytomine refused a part of {method} {path} without saying why.") from None
            raise Unsettled(f"The reply to {path} is not what Cytomine sends ({error}).") from None

    def retried(
        self, attempt: Callable[[], T], remaining: Callable[[], int] = lambda: 0, most: int = ATTEMPTS
    ) -> T:
        """An attempt that leaves less work `remaining` than any before it starts the count afresh."""
        failures, least, most = 0, remaining(), min(most, self.attempts)
        while True:
            try:
                return attempt()
            except Unsettled as error:
                failures = 1 if remaining() < least else failures + 1
                least = min(least, remaining())
                is_away = isinstance(error, Outage)
                if failures >= most and is_away:
                    self.has_met_outage = True
                    raise AllredError(f"{error} Try again when the server is back.") from None
                if failures >= most:
                    raise Broken(f"{error} Ask your administrator to look at the server's log.") from None
            self.pause(2 ** (failures - 1) * (1 if is_away else _SHARE_OF_PAUSE_WHILE_UP))

    def settled(self, step: Callable[[], None]) -> None:
        """Run a step that checks and mends, until no write of unknown outcome is recent.

        The server may commit a write long after it was given up, beside the copy that replaced it.
        """
        looks_due = 0
        for _ in range(_LATE_COMMIT_LOOKS * self.attempts):
            doubts = self._doubtful_writes
            step()
            looks_due = _LATE_COMMIT_LOOKS if self._doubtful_writes > doubts else looks_due - 1
            if looks_due <= 0:
                return
            self.pause(_LATE_COMMIT_PAUSES)
        raise AllredError(
            "Cytomine keeps failing to confirm what it stores. Run again when the server is well."
        )

    def pause(self, multiple: float) -> None:
        if self.stopped.wait(multiple * self.first_pause_s):
            raise AllredError("The run was stopped.")

    def quoted(self, text: str) -> str:
        """The server's own words, in brackets, to follow a sentence of ours."""
        text = " ".join(self.credentials.scrubbed(text).split())[:_QUOTE_CHARACTERS]
        return f" ({text})" if text and self.quotes_server else ""

    def _request(self, method: str, path: str, query: Query | None, **options: Any) -> bytes:
        self.pause(0)
        if not hasattr(self._of_thread, "session"):
            self._of_thread.session = self._session()
        headers = {
            "Accept": "application/json, */*" if path.endswith(".json") else "*/*",
            "Date": format_datetime(datetime.now(UTC)),
            "X-Requested-With": "XMLHTTPRequest",
        }
        if method == "DELETE":  # as the client sends it, although there is no body
            headers["Content-Type"] = "application/json"
        origin = self.credentials.origin
        try:
            response = self._of_thread.session.request(
                method,
                self._api + path,
                params=query,
                headers=headers,
                auth=self._sign,
                timeout=(min(_CONNECT_TIMEOUT_S, self.timeout_s), self.timeout_s),
                **{"allow_redirects": False} | options,
            )
        except requests.Timeout:
            raise Outage(f"{origin} did not answer in time.") from None
        except requests.RequestException as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise AllredError(
                    f"The certificate of {origin} is not trusted. "
                    "Name your institution's certificate authority in REQUESTS_CA_BUNDLE."
                ) from None
            if "WRONG_VERSION_NUMBER" in str(error):
                raise AllredError(
                    f"{origin} does not speak https. If it is meant to be unencrypted, start it with http://."
                ) from None
            raise Outage(f"The connection to {origin} failed. Check the address.") from None
        check(response, f"{method} {path}", self.quoted)
        return response.content

    def _session(self) -> requests.Session:
        session = requests.Session()
        # Read once: searching the environment for proxies takes longer than the rest of a request.
        settings = session.merge_environment_settings(self._api, {}, None, None, None)
        session.proxies, session.verify, session.trust_env = settings["proxies"], settings["verify"], False
        return session

    def _sign_without_path(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """The signature of servers since December 2025, which release 3.0.0 of the client predates."""
        lines = request.method, "", request.headers.get("Content-Type", ""), request.headers["Date"]
        text = "\n".join(map(str, lines))
        digest = hmac.digest(self.credentials.private_key.encode(), text.encode(), "sha1")
        signature = base64.b64encode(digest).decode()
        request.headers["Authorization"] = f"CYTOMINE {self.credentials.public_key}:{signature}"
        return request


def _seconds(variable: str, default: float) -> float:
    try:
        return msgspec.convert(os.environ.get(variable, default), _Seconds, strict=False)
    except msgspec.ValidationError:
        raise AllredError(f"{variable} must be a number of seconds, above 0 and up to 3600.") from None

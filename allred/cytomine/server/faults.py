"""What can go wrong with a request, and its likely cause."""

import re
from collections.abc import Callable
from http import HTTPStatus

import requests

from allred.errors import AllredError

_OUTAGE_STATUSES = (
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
)
# The newest servers answer most faults with status 500 and a page that names none.
_LIKELY_CAUSES = {
    r"POST annotation\.json": "Its image-retrieval service may be down",
    r"GET ontology/": "This account may have no rights on the project's ontology, as happens with the first "
    "one on a new server: a new ontology mends that",
    r"GET .*\.png": "Its image server may be down, or unable to read this slide",
    r"GET ": "This account may not be allowed to read that, or the route is broken",
    r"": "That route may be broken",
}


class Unsettled(AllredError):
    """A fault worth another attempt. A write that ends this way may still have been stored."""


class Outage(Unsettled):
    """The server is busy or away, so it is worth a long wait."""


class Broken(AllredError):
    """The server is up, but this one request keeps failing."""


class Refused(AllredError):
    """The server said no, and would say so again."""

    def __init__(self, message: str, status: int = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status
        self.is_absence = status == HTTPStatus.NOT_FOUND


def spares_other_routes(fault: AllredError) -> bool:
    """Whether work that does not need the failed request can go on."""
    if isinstance(fault, Refused):
        return fault.is_absence or fault.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
    return isinstance(fault, Broken)


def check(response: requests.Response, request: str, quoted: Callable[[str], str]) -> None:
    status = response.status_code
    if status < HTTPStatus.MULTIPLE_CHOICES:
        return
    if response.is_redirect:
        place = quoted(response.headers["Location"].partition("?")[0])
        raise Refused(f"Cytomine redirected {request} elsewhere{place}.", status)
    # Servers label their HTML error pages as JSON.
    words = quoted(response.text) if response.content.lstrip().startswith(b"{") else ""
    failed = f"Cytomine failed with status {status} on {request}{words}."
    if status in _OUTAGE_STATUSES:
        raise Outage(failed)
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        cause = next(cause for pattern, cause in _LIKELY_CAUSES.items() if re.match(pattern, request))
        raise Unsettled(f"{failed} {cause}.")
    if status == HTTPStatus.FORBIDDEN:
        raise Refused(f"Cytomine denied permission for {request}. Ask a project manager to run this.", status)
    raise Refused(f"Cytomine refused {request} with status {status}{words}.", status)

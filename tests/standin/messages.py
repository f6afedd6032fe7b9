"""Requests, replies and the table of routes."""

import json
import re
from dataclasses import dataclass, field

from tests.standin.store import User

ROUTES = []


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes
    user: User | None = None
    stores_share: float = 1.0
    """A fault: only this share of a batch is stored."""

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def file(self):
        """The one multipart field, which must be called files[]."""
        boundary = self.headers["Content-Type"].partition("boundary=")[2].encode()
        head, _, content = self.body.split(b"--" + boundary)[1].partition(b"\r\n\r\n")
        if b'name="files[]"' not in head or len(content) <= 2:
            raise Refusal(400, "No file attached")
        return content[:-2]


@dataclass
class Reply:
    content: object
    """Bytes, or anything for JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None
    """A fault: the connection closes after this many bytes of the body."""


class Refusal(Exception):
    def __init__(self, status, text):
        self.reply = Reply({"success": False, "errors": {"message": text} if status == 404 else text}, status)
        self.text = text


class Crash(Refusal):
    """An exception that the server does not expect: a page that names no cause, labelled as JSON."""

    def __init__(self):
        page = b"<html> <head> <title>Cytomine error 500</title> </head> <body><h1>500</h1></body> </html>"
        self.reply = Reply(page, 500, {"Content-Type": "application/json"})


def route(method, pattern):
    """The handler gets the store, the request and the pattern's groups, with numbers as ints."""

    def register(handler):
        expression = re.compile(pattern.replace("#", r"(\d+)").replace(".json", r"\.json"))
        ROUTES.append((method, expression, handler))
        return handler

    return register


def dispatch(store, request):
    try:
        for method, pattern, handler in ROUTES:
            if method == request.method and (found := pattern.fullmatch(request.path)):
                reply = handler(store, request, *(int(g) if g.isdigit() else g for g in found.groups()))
                return reply if isinstance(reply, Reply) else Reply(reply)
        raise Refusal(404, "No such route")
    except Refusal as refusal:
        return refusal.reply


def found(table, key):
    if key not in table:
        raise Refusal(404, f"{key} not found")
    return table[key]


def collection(request, rows):
    offset, limit = int(request.query.get("offset", 0)), int(request.query.get("max", 0)) or len(rows)
    return {
        "collection": rows[offset : offset + limit],
        "size": len(rows),
        "offset": offset,
        "perPage": limit,
    }


def require_may_write(store, user, owner):
    project = store.project
    if not user.person.is_manager and (project.is_read_only or (project.is_restricted and owner is not user)):
        raise Refusal(403, "You must be the creator or the container admin")

"""Seeded faults. An instance goes in `StandIn.intercept`."""

import random
import threading
import time
from collections import Counter

import cv2
import numpy as np

from tests.standin.messages import Refusal, Reply

ANY_REQUEST = "5xx", "5xx after the work", "dropped", "dropped after the work", "cut short", "timeout"
BATCH = "timeout", "stored nothing", "stored half", "late commit"
PICTURE = "shrunken", "truncated"
PROPERTY = "late commit", "200 and not stored"
KINDS = {*ANY_REQUEST, *BATCH, *PICTURE, *PROPERTY, "403", "unreadable tile"}


class Faults:
    def __init__(self, seed, timeout_s):
        """`timeout_s` is the client's. The seed also decides how sick the server is, and what never mends."""
        self._random = random.Random(seed)
        self._timeout_s = timeout_s
        self._rate = self._random.choice([0.03, 0.08, 0.15])
        lasting = self._random.choice([None] * 4 + ["403", "unreadable tile"])
        self._writes_left = self._random.randrange(40) if lasting == "403" else None
        self._windows_left = self._random.randrange(4) if lasting == "unreadable tile" else None
        self._unreadable = None
        self._late = []
        self._lock = threading.Lock()
        self.injected = Counter()

    def __call__(self, request, serve):
        with self._lock:
            self._late = [(wait - 1, commit) for wait, commit in self._late]
            self.commit_late(up_to=0)
            kind = self._choose(request)
            self.injected[kind] += bool(kind)
            if kind == "late commit":
                self._late.append((self._random.randint(1, 3), serve))
        return self._act(kind, request, serve)

    def commit_late(self, up_to=3):
        due = [commit for wait, commit in self._late if wait <= up_to]
        self._late = [entry for entry in self._late if entry[0] > up_to]
        for commit in due:
            commit()

    def _choose(self, request):
        if request.method != "GET" and not request.path.startswith("job") and self._writes_left is not None:
            self._writes_left -= 1
            if self._writes_left < 0:
                return "403"
        if "/window-" in request.path and self._windows_left is not None:
            self._windows_left -= 1
            self._unreadable = request.path if self._windows_left == -1 else self._unreadable
            if request.path == self._unreadable:
                return "unreadable tile"
        own = ()
        if request.method == "POST":
            own = BATCH if request.path == "annotation.json" else PROPERTY * ("property" in request.path)
        elif request.path.endswith(".png"):
            own = PICTURE
        if own and self._random.random() < 2 * self._rate:
            return self._random.choice(own)
        if self._random.random() < self._rate:
            return self._random.choices(ANY_REQUEST, [4, 4, 4, 4, 4, 1])[0]
        return None

    def _act(self, kind, request, serve):
        match kind:
            case "403":
                return Refusal(403, "You must be project manager").reply
            case "5xx" | "late commit" | "unreadable tile":
                return Reply(b"<html>Bad gateway</html>", 504 if kind == "late commit" else 502)
            case "dropped":
                return None
            case "200 and not stored":
                return Reply({})
            case "stored nothing" | "stored half":
                request.stores_share = 0 if kind == "stored nothing" else 0.5
        reply = serve()
        match kind:
            case "5xx after the work":
                return Reply({"errors": "Internal error"}, 500)
            case "dropped after the work":
                return None
            case "timeout":
                time.sleep(1.2 * self._timeout_s)
            case "cut short":
                reply.cut_at = 1
            case "shrunken" if reply.status == 200:
                pixels = cv2.imdecode(np.frombuffer(reply.content, np.uint8), cv2.IMREAD_COLOR)
                return Reply(cv2.imencode(".png", pixels[::2, ::2])[1].tobytes())
            case "truncated" if reply.status == 200:
                return Reply(reply.content[: len(reply.content) * 2 // 3])
        return reply

"""People at a Cytomine server, through its API alone and with none of the app's code."""

import base64
import hmac
import os
import time
from dataclasses import dataclass
from email.utils import formatdate
from uuid import uuid4

import requests
import shapely

_COLUMNS = dict.fromkeys(("showBasic", "showMeta", "showWKT", "showTerm"), "true")
_DEPLOYED = 100, 104


def eventually(look, timeout_s=180):
    """The first thing that `look` returns that is true."""
    deadline = time.monotonic() + timeout_s
    while not (found := look()):
        assert time.monotonic() < deadline, f"nothing after {timeout_s} s"
        time.sleep(0.1)
    return found


class Account:
    def __init__(self, host, keys):
        """`keys` is the public key, a colon and the private key."""
        self.host = host
        self.public_key, self.private_key = keys.split(":")
        self.signs_path = True
        if not self.send("GET", "user/current.json").ok:
            self.signs_path = False
        me = self.call("GET", "user/current.json")
        self.id, self.username = me["id"], me["username"]

    @property
    def environment(self):
        keys = {"CYTOMINE_PUBLIC_KEY": self.public_key, "CYTOMINE_PRIVATE_KEY": self.private_key}
        return {"CYTOMINE_HOST": self.host, **keys}

    def send(self, method, path, body=None, files=None, **query):
        url = self.host + (path if path.startswith("/") else f"/api/{path}")
        headers = {"Date": formatdate(usegmt=True), "Accept": "application/json, */*"}
        options = {"params": query, "json": body, "files": files, "headers": headers, "auth": self._sign}
        return requests.request(method, url, timeout=600, allow_redirects=False, **options)

    def call(self, method, path, body=None, **options):
        response = self.send(method, path, body, **options)
        assert response.status_code == 200, f"{method} {path}: {response.status_code} {response.text[:300]}"
        return response.json()

    def listed(self, path, **query):
        return self.call("GET", path, **query)["collection"]

    def _sign(self, request):
        lines = [request.method, "", request.headers.get("Content-Type", ""), request.headers["Date"]]
        text = "\n".join(lines + [request.path_url] * self.signs_path)
        signature = base64.b64encode(hmac.digest(self.private_key.encode(), text.encode(), "sha1")).decode()
        request.headers["Authorization"] = f"CYTOMINE {self.public_key}:{signature}"
        return request


def accounts_of_environment():
    """One that may create projects, one that may upload, and any third; none if no server is named."""
    host = os.environ.get("ALLRED_LIVE_HOST", "").rstrip("/")
    return [Account(host, os.environ[f"ALLRED_LIVE_{name}"]) for name in ("ADMIN", "APP", "MEMBER") if host]


@dataclass(frozen=True)
class Shape:
    """An annotation, from the top left, with the names of its terms."""

    id: int
    user: int
    geometry: shapely.Geometry
    terms: frozenset
    path: str


class Project:
    """A scratch project with one image. The app's account manages it, and `member` contributes."""

    def __init__(self, admin, app, member):
        self.admin, self.app, self.member = admin, app, member
        self._made = []

    def create(self, slide_file):
        name = f"allred test {uuid4().hex[:8]}"
        for attempt in range(5):
            reply = self.admin.call("POST", "ontology.json", {"name": f"{name} {attempt}"})
            self.ontology = self._keep(self.admin, "ontology", reply.get("ontology") or reply["data"])
            body = {"name": f"{name} {attempt}", "ontology": self.ontology}
            self.id = self._keep(
                self.admin, "project", self.admin.call("POST", "project.json", body)["project"]
            )
            for path in self.member.id, self.app.id, f"{self.app.id}/admin":
                self.admin.call("POST", f"project/{self.id}/user/{path}.json", {})
            # The monorepo gives members no rights on an ontology whose id is also that of something else.
            if all(
                each.send("GET", f"ontology/{self.ontology}/term.json").ok for each in (self.app, self.member)
            ):
                break
        self._upload(slide_file)

    def delete(self):
        """Every deletion is tried before any failure is reported."""
        left = []
        for kind in "project", "ontology", "abstractimage", "uploadedfile":
            for account, path in self._made:
                if path.startswith(kind):
                    if kind == "project":
                        self._drop_default_layers(path.removesuffix(".json"))
                    if not (reply := account.send("DELETE", path)).ok and reply.status_code != 404:
                        left.append(f"{path}: {reply.status_code} {reply.text[:200]}")
        assert not left, f"Not deleted: {left}"

    def _drop_default_layers(self, project):
        """Core 5.2 cannot delete a project that has one."""
        for layer in self.admin.listed(f"{project}/defaultlayer.json"):
            self.admin.send("DELETE", f"{project}/defaultlayer/{layer.get('id')}.json")

    def _keep(self, account, kind, made):
        self._made.append((account, f"{kind}/{made['id']}.json"))
        return made["id"]

    def _upload(self, file):
        app = self.app
        [storage, *_] = [
            s["id"] for s in app.listed("storage.json") if app.id in (s.get("user"), s.get("userId"))
        ]
        files = {"files[]": (file.name, file.read_bytes())}
        [reply] = app.call("POST", "/upload", files=files, idStorage=storage, storage=storage)
        upload = f"uploadedfile/{self._keep(app, 'uploadedfile', reply['uploadedFile'])}"
        eventually(lambda: app.call("GET", f"{upload}.json")["status"] in _DEPLOYED)
        base = eventually(lambda: app.send("GET", f"{upload}/abstractimage.json")).json()
        body = {"baseImage": self._keep(app, "abstractimage", base), "project": self.id}
        self.image = app.call("POST", "imageinstance.json", body)["imageinstance"]["id"]
        image = app.call("GET", f"imageinstance/{self.image}.json")
        self._height_px, self.image_path = image["height"], f"domain/{image['class']}/{self.image}"

    def restrict(self):
        project = self.admin.call("GET", f"project/{self.id}.json")
        self.admin.call("PUT", f"project/{self.id}.json", project | {"isRestricted": True})

    def terms(self):
        listed = self.app.listed(f"ontology/{self.ontology}/term.json", size=500)
        return {term["name"]: term["id"] for term in listed}

    def add_term(self, name):
        self.app.call("POST", "term.json", {"name": name, "color": "#888888", "ontology": self.ontology})

    def draw(self, account, geometry, *terms):
        body = {"image": self.image, "project": self.id, "user": account.id}
        body |= {"location": self._flipped(geometry).wkt, "term": [self.terms()[name] for name in terms]}
        made = account.call("POST", "annotation.json", body)["annotation"]
        return Shape(
            made["id"], account.id, geometry, frozenset(terms), f"domain/{made['class']}/{made['id']}"
        )

    def give(self, account, shape, term):
        term = self.terms()[term]
        account.call(
            "POST", f"annotation/{shape.id}/term/{term}.json", {"userannotation": shape.id, "term": term}
        )

    def relabel(self, account, dot, term):
        for old in dot.terms:
            account.call("DELETE", f"annotation/{dot.id}/term/{self.terms()[old]}/user/{dot.user}.json")
        self.give(account, dot, term)

    def shapes(self, **filters):
        names = {term: name for name, term in self.terms().items()}
        return [
            Shape(
                row["id"],
                row["user"],
                self._flipped(shapely.from_wkt(row["location"])),
                frozenset(names[term] for term in row["term"]),
                f"domain/{row['class']}/{row['id']}",
            )
            for row in self.app.listed("annotation.json", image=self.image, **_COLUMNS, **filters)
        ]

    def terms_of(self, shape):
        terms = self.app.call("GET", f"annotation/{shape.id}.json")["term"]
        return {name for name, term in self.terms().items() if term in terms}

    def layer(self, kind):
        return [each for each in self.shapes(user=self.app.id) if each.geometry.geom_type == kind]

    def graded_dots(self):
        """Sorted x, y and the first letter of each term."""
        return sorted(
            (*xy, "".join(sorted(term[0] for term in each.terms)))
            for each in (*self.layer("Point"), *self.layer("MultiPoint"))
            for xy in shapely.get_coordinates(each.geometry).round(2).tolist()
        )

    def properties(self, shape=None):
        """In the order in which the viewer shows them."""
        rows = self.app.listed(f"{shape.path if shape else self.image_path}/property.json")
        assert len({row["key"] for row in rows}) == len(rows)
        return {row["key"]: row["value"] for row in rows}

    def description(self, shape=None):
        response = self.app.send("GET", f"{shape.path if shape else self.image_path}/description.json")
        return response.json()["data"] if response.ok else ""

    def describe(self, account, shape, html):
        """Type at the end of a description."""
        old = account.call("GET", f"{shape.path}/description.json")
        account.call("PUT", f"{shape.path}/description.json", old | {"data": old["data"] + html})

    def set_property(self, account, shape, key, value):
        _, class_name, identity = shape.path.split("/")
        body = {"domainClassName": class_name, "domainIdent": int(identity), "key": key, "value": value}
        account.call("POST", f"{shape.path}/property.json", body)

    def attach(self, account, name, text):
        host = {"domainClassName": self.image_path.split("/")[1], "domainIdent": self.image}
        account.call("POST", "attachedfile.json", files={"files[]": (name, text)}, filename=name, **host)

    def files(self):
        rows = self.app.listed(f"{self.image_path}/attachedfile.json")
        assert len({row["filename"] for row in rows}) == len(rows)
        return {
            row["filename"]: self.app.send("GET", f"attachedfile/{row['id']}/download").content
            for row in rows
        }

    def _flipped(self, geometry):
        return shapely.transform(geometry, lambda xy: xy * (1, -1) + (0, self._height_px))

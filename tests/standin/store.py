"""The server's data, and what people do to it in the viewer. Shapes are kept as Cytomine keeps them, y up."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from uuid import uuid4

import shapely

from allred.slides.opening import open_slide


@dataclass(eq=False)
class User:
    id: int
    username: str
    is_manager: bool = False
    job: dict | None = None
    launcher: "User | None" = None
    public_key: str = field(default_factory=lambda: str(uuid4()))
    private_key: str = field(default_factory=lambda: str(uuid4()))

    @property
    def person(self):
        return self.launcher or self


@dataclass(eq=False)
class Image:
    id: int
    base_image: int
    name: str
    slide: object
    pixel_size_um: float | None
    user: User
    is_validated: bool = False
    kind = "image.ImageInstance"

    def flipped(self, geometry):
        return shapely.transform(geometry, lambda xy: xy * (1, -1) + (0, self.slide.height_px))


@dataclass(eq=False)
class Annotation:
    id: int
    image: Image
    user: User
    location: shapely.Geometry
    terms: list[int]
    parent: "Annotation | None" = None
    reviewer: User | None = None
    comments: int = 0
    links: dict = field(default_factory=dict)
    """By term: the id of each time that it was given, and by whom. See `Store.links_of`."""

    @property
    def kind(self):
        return f"ontology.{'Reviewed' if self.parent else 'Algo' if self.user.job else 'User'}Annotation"

    @property
    def geometry(self):
        """From the top left."""
        return self.image.flipped(self.location)

    @property
    def xy(self):
        return round(self.location.x, 2), round(self.image.slide.height_px - self.location.y, 2)


@dataclass(eq=False)
class Project:
    id: int
    ontology: int | None
    is_read_only: bool = False
    is_restricted: bool = False
    is_blind: bool = False
    kind = "project.Project"


class Store:
    def __init__(self, profile):
        self.profile = profile
        self.ids = count(100)
        self.slides = ExitStack()
        self.project = Project(next(self.ids), next(self.ids))
        self.software = next(self.ids)
        self.users, self.images, self.annotations, self.terms, self.jobs = {}, {}, {}, {}, {}
        self.properties, self.files, self.descriptions, self.job_files, self.tags = {}, {}, {}, {}, {}
        self.uploads, self.default_layers = {}, []
        self.has_retrieval_service = self.has_rights_on_ontology = True
        self.manager = self.add_user("manager", is_manager=True)

    def add_user(self, username, **fields):
        user = User(next(self.ids), username, **fields)
        self.users[user.id] = user
        return user

    def add_job(self, launcher):
        """The user that a new job acts as."""
        job = {"id": next(self.ids), "project": self.project.id, "software": self.software, "status": 1}
        user = self.add_user(f"JOB[{launcher.username}]", job=job, launcher=launcher)
        job |= {"userJob": user.id, "progress": 0, "statusComment": None}
        self.jobs[job["id"]] = job
        return user

    def add_image(self, slide, name=None):
        """`slide` is a slide file, or any `Slide`."""
        if isinstance(slide, Path):
            slide = self.slides.enter_context(open_slide(slide))
        size_um = slide.pixel_size and slide.pixel_size.x_um
        image = Image(next(self.ids), next(self.ids), name or slide.name, slide, size_um, self.manager)
        self.images[image.id] = image
        return image

    def add_term(self, name, colour="#888888"):
        term = next(self.ids)
        self.terms[term] = {"id": term, "name": name, "color": colour}
        return term

    def term(self, name):
        [term] = [term for term, fields in self.terms.items() if fields["name"] == name]
        return term

    def draw(self, image, geometry, *terms, user=None):
        """`geometry` is given from the top left."""
        return self.keep(image, user or self.manager, image.flipped(geometry), terms)

    def keep(self, image, user, location, terms, **fields):
        annotation = Annotation(next(self.ids), image, user, location, list(terms), **fields)
        self.annotations[annotation.id] = annotation
        return annotation

    def links_of(self, annotation):
        """A term that a test has put in `terms` was given by the annotation's owner."""
        known = annotation.links
        annotation.links = {t: known.get(t) or [(next(self.ids), annotation.user)] for t in annotation.terms}
        return annotation.links

    def give(self, annotation, term, user=None):
        self.links_of(annotation).setdefault(term, []).append((next(self.ids), user or annotation.user))
        annotation.terms = list(annotation.links)

    def accept(self, annotation):
        """Copy into the review layer."""
        fields = {"parent": annotation, "reviewer": self.manager}
        return self.keep(annotation.image, annotation.user, annotation.location, annotation.terms, **fields)

    def erase(self, annotation):
        del self.annotations[annotation.id]
        self.descriptions.pop(annotation.id, None)
        for table in self.properties, self.files, self.tags:
            for key in [key for key, row in table.items() if row["domainIdent"] == annotation.id]:
                del table[key]

    def add_property(self, host, key, value):
        row = {"id": next(self.ids), "domainIdent": host.id, "key": key, "value": value}
        self.properties[row["id"]] = row
        return row

    def tag(self, host):
        row = {"id": next(self.ids), "domainIdent": host.id}
        self.tags[row["id"]] = row

    def attach(self, host, name, content):
        row = {"id": next(self.ids), "domainIdent": host.id, "filename": name}
        self.files[row["id"]] = row | {"content": content}
        return row

    def shapes(self, image, shape, user=None):
        return [
            each
            for each in list(self.annotations.values())
            if each.image is image and not each.parent and user in (None, each.user)
            if isinstance(each.location, shape)
        ]

    def dots(self, image, user=None):
        return self.shapes(image, shapely.Point, user)

    def groups(self, image, user=None):
        return self.shapes(image, shapely.MultiPoint, user)

    def rectangles(self, image, user=None):
        return [line for line in self.shapes(image, shapely.LineString, user) if not line.terms]

    def tumor_lines(self, image, user=None):
        return [line for line in self.shapes(image, shapely.LineString, user) if line.terms]

    def properties_of(self, host):
        return _unique((row["key"], row["value"]) for row in self.properties.values() if _is_on(row, host))

    def files_of(self, host):
        return _unique((row["filename"], row["content"]) for row in self.files.values() if _is_on(row, host))


def _is_on(row, host):
    return row["domainIdent"] == host.id


def _unique(pairs):
    pairs = list(pairs)
    assert len(dict(pairs)) == len(pairs), f"a name is repeated among {sorted(name for name, _ in pairs)}"
    return dict(pairs)

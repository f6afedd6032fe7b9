"""The server's objects: the few fields that are needed, as every generation spells them."""

from typing import Generic, TypeVar

from msgspec import Struct, field

from allred.slides.slide import PixelSize

T = TypeVar("T")


class Listing(Struct, Generic[T]):
    collection: list[T]
    size: int = 0
    """How many there are on all pages together."""


class Identified(Struct):
    id: int


class Domain(Struct, frozen=True, kw_only=True, rename="camel"):
    """Anything that can carry properties, files and a description."""

    id: int
    class_name: str = field(name="class")

    @property
    def path(self) -> str:
        return f"domain/{self.class_name}/{self.id}"

    @property
    def reference(self) -> dict[str, object]:
        return {"domainClassName": self.class_name, "domainIdent": self.id}


class User(Struct, frozen=True, rename="camel"):
    id: int
    username: str = ""
    job: int | None = None
    launcher: bool | int | None = field(default=None, name="user")
    """Of a job. For a person, the same field is a yes or no about a role."""
    admin_by_now: bool | None = None

    @property
    def person(self) -> int:
        """Whose permissions and outlines apply: a job acts for whoever launched it."""
        return self.launcher if self.job and self.launcher else self.id


class Project(Domain, frozen=True, kw_only=True):
    ontology: int | None = None
    is_read_only: bool | None = None
    is_restricted: bool | None = None
    blind_mode: bool | None = None


class Image(Domain, frozen=True, kw_only=True):
    project: int
    base_image: int | None = None
    user: int | None = None
    width: int | None = None
    height: int | None = None
    instance_filename: str | None = None
    physical_size_x: float | None = None
    physical_size_y: float | None = None
    resolution: float | None = None
    """The pixel size on the oldest servers."""
    review_is_validated: bool | None = field(default=None, name="reviewed")

    @property
    def size_px(self) -> tuple[int, int]:
        """Zero for an image that the server has not finished importing."""
        return max(self.width or 0, 0), max(self.height or 0, 0)

    @property
    def pixel_size(self) -> PixelSize | None:
        x_um = self.physical_size_x or self.resolution
        return PixelSize(x_um, self.physical_size_y or x_um, "stated in Cytomine") if x_um else None


class Term(Struct, frozen=True):
    id: int
    name: str


class Property(Struct, frozen=True):
    id: int
    key: str
    value: str | None = None


class AttachedFile(Struct, frozen=True):
    id: int
    filename: str


class Description(Struct, frozen=True):
    id: int
    data: str | None = None

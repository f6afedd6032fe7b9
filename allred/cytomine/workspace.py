"""One account at work in one project: what is there, and what the account may do."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import Self, TypeVar

from allred.cytomine.request import Request
from allred.cytomine.server.faults import Refused
from allred.cytomine.server.gateway import Gateway
from allred.cytomine.server.records import Identified, Image, Listing, Project, User
from allred.cytomine.server.remote_slide import RemoteSlide
from allred.errors import AllredError

T = TypeVar("T")


@dataclass
class Workspace:
    gateway: Gateway
    user: User
    project: Project
    request: Request

    @classmethod
    def open(cls, gateway: Gateway, user: User, request: Request) -> Self:
        if request.project is None and not request.images:
            raise AllredError("Nothing was chosen. Give --project, or one or more --image.")
        if user.job and isinstance(user.launcher, bool):  # the oldest servers hide it behind the role
            user = gateway.get(f"user/{user.id}.json", User)
        project_id = request.project or _fetch(gateway, "imageinstance", request.images[0], Image).project
        project = _fetch(gateway, "project", project_id, Project)
        gateway.quotes_server = not project.blind_mode
        return cls(gateway, user, project, request)

    def image_ids(self) -> Sequence[int]:
        if self.request.images:
            return list(dict.fromkeys(self.request.images))
        path = f"project/{self.project.id}/imageinstance.json"
        images = self.gateway.get(path, Listing[Identified]).collection
        if not images:
            raise AllredError(f"Project {self.project.id} has no images. Add some to it first.")
        return sorted(image.id for image in images)

    def image(self, image_id: int) -> Image:
        image = _fetch(self.gateway, "imageinstance", image_id, Image)
        if image.project != self.project.id:
            raise AllredError(f"It is not in project {self.project.id}. Run each project on its own.")
        if not all(image.size_px):
            raise AllredError("Cytomine does not know its size. Wait for its import to finish.")
        return image

    def name_of(self, image: Image) -> str:
        if self.project.blind_mode:
            # The number that the viewer shows in place of the file name.
            return f"Blinded image {image.base_image or image.id}"
        return image.instance_filename or f"Image {image.id}"

    def slide(self, image: Image) -> RemoteSlide:
        return RemoteSlide(self.gateway, image, self.name_of(image))

    @cached_property
    def members(self) -> list[User]:
        return self._people("user")

    def _people(self, role: str) -> list[User]:
        listing = self.gateway.get_if_served(f"project/{self.project.id}/{role}.json", Listing[User])
        return listing.collection if listing else []

    @cached_property
    def person(self) -> int:
        """Whose outlines and points are read."""
        choice = self.request.layer
        if choice is None:
            return self.user.person
        for member in self.members:
            if str(choice).casefold() in (member.username.casefold(), str(member.id)):
                return member.id
        raise AllredError(
            f"{choice} is not a member of the project. For {self.request.wording.layer}, choose one of: "
            f"{', '.join(member.username for member in self.members)}."
        )

    @cached_property
    def is_manager(self) -> bool:
        return bool(self.user.admin_by_now) or any(
            each.id == self.user.person for each in self._people("admin")
        )

    def require_writable(self) -> None:
        if self.project.is_read_only and not self.is_manager:
            raise AllredError("The project is read-only. Ask a project manager to run this, or to open it.")

    def may_write_on(self, owner: int | None) -> bool:
        """Whether properties, files and a description may go on an image or annotation of this owner."""
        return not self.project.is_restricted or owner == self.user.id or self.is_manager


def _fetch(gateway: Gateway, what: str, identity: int, kind: type[T]) -> T:
    try:
        return gateway.get(f"{what}/{identity}.json", kind)
    except Refused as refusal:
        if refusal.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            raise
        raise AllredError(
            f"This account finds no {kind.__name__.lower()} {identity} in Cytomine. "
            "Check the number, and that the account is a member of the project."
        ) from None

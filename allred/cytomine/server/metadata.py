"""Properties, attached files and the description. Each write looks first, so it is safe to repeat."""

import re
import sys
import threading
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from html import escape, unescape
from http import HTTPStatus
from typing import TypeVar

from allred.cytomine.server.faults import Broken, Refused, Unsettled
from allred.cytomine.server.gateway import Gateway
from allred.cytomine.server.records import AttachedFile, Description, Domain, Identified, Listing, Property

T = TypeVar("T")

# A description is replaced whole, so two threads must not change the same one at once.
_DESCRIBING = [threading.Lock() for _ in range(61)]
# No database stores this character, so it can hold a paragraph's place.
_PLACE = "\0"
# The checksum tells our paragraph from one that a person has since edited.
_PARAGRAPH = re.compile(r"<p><strong>([^<]*)</strong> ([^<]*) \[([0-9a-f]{8})\]</p>")


@dataclass(frozen=True)
class Metadata:
    gateway: Gateway
    of: Domain

    def properties(self) -> list[Property]:
        return self.gateway.get(f"{self.of.path}/property.json", Listing[Property]).collection

    def set_properties(
        self,
        keys: Collection[str],
        values: Mapping[str, str],
        ours: Collection[tuple[str, str]],
        *,
        may_add: bool = True,
    ) -> None:
        """Leave one property for each value, the first on top, and no other under `keys`.

        Old values go before any new one comes, so a failure never leaves two scores mixed. A property that
        is not among `ours` was typed by a person: it gets another key instead of being deleted.
        """
        outstanding = sys.maxsize

        def differences() -> tuple[list[Property], dict[str, str]]:
            nonlocal outstanding
            present = [each for each in self.properties() if each.key in keys or each.key in values]
            right = {each.key: each.id for each in present if values.get(each.key) == each.value}
            if values and next(iter(values)) not in right:  # a new one would come last
                right = {}
            stale = [each for each in present if each.id != right.get(each.key)]
            missing = {key: value for key, value in values.items() if key not in right and may_add}
            outstanding = len(stale) + len(missing)
            return stale, missing

        def attempt() -> None:
            stale, missing = differences()
            for each in stale:
                if (each.key, each.value) in ours or not self._rename(each, f"{each.key} (manual)"):
                    self.delete_property(each)
            self.add_properties(missing)
            if (stale or missing) and any(differences()):
                raise Unsettled("Cytomine did not keep the properties as they were sent.")

        self.gateway.settled(lambda: self.gateway.retried(attempt, lambda: outstanding))

    def is_listed_first(self, key: str, among: Collection[str]) -> bool:
        return next((each.key for each in self.properties() if each.key in among), key) == key

    def add_properties(self, values: Mapping[str, str]) -> None:
        """The viewer lists them as the database stores them: in order, mostly, if one request sent them."""
        if bodies := [{**self.of.reference, "key": key, "value": value} for key, value in values.items()]:
            self.gateway.create(f"{self.of.path}/property.json", bodies if len(bodies) > 1 else bodies[0])

    def change_property(self, old: Property, key: str, value: str | None) -> None:
        body = {**self.of.reference, "id": old.id, "key": key, "value": value}
        if (key, value) != (old.key, old.value):
            self.gateway.send("PUT", f"{self.of.path}/property/{old.id}.json", object, body)

    def delete_property(self, old: Property) -> None:
        self.gateway.delete(f"{self.of.path}/property/{old.id}.json")

    def _rename(self, old: Property, key: str) -> bool:
        """False if that key has that value already."""
        try:
            self.change_property(old, key, old.value)
        except Refused as refusal:
            if refusal.status != HTTPStatus.CONFLICT:
                raise
            return False
        return True

    def files(self) -> list[AttachedFile]:
        return self.gateway.get(f"{self.of.path}/attachedfile.json", Listing[AttachedFile]).collection

    def typed_lines(self) -> list[str]:
        """The description as plain text, without our untouched paragraphs."""
        html = self._peoples_description()
        text = re.sub(r"<[^<>]*>", "", re.sub(r"(?i)<(br|/?p|/?div|/?li|/?h\d)\b[^<>]*>", "\n", html))
        return [" ".join(line.split()) for line in unescape(text).splitlines() if line.strip()]

    def bears_more_than(self, ours: Collection[tuple[str, str]]) -> bool:
        """Whether someone has put a tag, a description, a file or a property of their own on it.

        What a broken route would list, the viewer cannot show or add either.
        """

        def listed(name: str, kind: type[Listing[T]]) -> list[T]:
            listing = self.gateway.get_if_served(f"{self.of.path}/{name}.json", kind)
            return listing.collection if listing else []

        return bool(
            self._peoples_description()
            or listed("tag_domain_association", Listing[Identified])
            or listed("attachedfile", Listing[Identified])
            or any((each.key, each.value) not in ours for each in listed("property", Listing[Property]))
        )

    def _peoples_description(self) -> str:
        description = self.gateway.get_if_served(f"{self.of.path}/description.json", Description)
        html = (description and description.data) or ""
        return _PARAGRAPH.sub(lambda found: "" if _is_ours(found) else found[0], html)

    def attach(self, files: Mapping[str, bytes], ours: Collection[int] | None = None) -> list[int]:
        """Store the files, then remove older ones of their names: all, or only `ours`. Returns their ids."""
        listed = self.files()
        earlier = {file.id for file in listed}
        spared = set() if ours is None else earlier.difference(ours)
        stored: dict[str, int] = {}

        def attempt() -> None:
            # Servers differ in what they reply to an upload, so the listing is what counts.
            try:
                for name in [name for name in files if name not in stored]:
                    query = {**self.of.reference, "filename": name}
                    self.gateway.send("POST", "attachedfile.json", object, None, query, (name, files[name]))
            finally:
                listed[:] = self.files()
                stored.update(
                    {f.filename: f.id for f in listed if f.filename in files and f.id not in earlier}
                )
            if len(stored) < len(files):
                raise Unsettled("Cytomine did not keep the attached files.")

        self.gateway.retried(attempt, lambda: len(files) - len(stored))
        for file in listed:
            if file.filename in files and file.id != stored[file.filename] and file.id not in spared:
                self.detach(file)
        return [stored[name] for name in files]

    def detach(self, file: AttachedFile) -> None:
        with suppress(Refused, Broken):  # it stays, and is named as an older file
            self.gateway.delete(f"attachedfile/{file.id}.json")

    def describe(
        self, title: str, text: str | None, *, may_add: bool = True, goes_first: bool = False
    ) -> None:
        """Replace our untouched paragraph of this title in the description or, given None, remove it.

        A new one, or one that `goes_first`, goes above our others: an outline's panel shows only the start.
        """
        title, text = escape(title, quote=False), text and escape(text, quote=False)
        paragraph = f"<p><strong>{title}</strong> {text} [{_checksum(title, text)}]</p>" if text else ""
        path = f"{self.of.path}/description.json"

        def replaced(found: re.Match[str]) -> str:
            if found[1] != title or not _is_ours(found):
                return found[0]
            return _PLACE if goes_first else paragraph

        def attempt() -> None:
            old = self.gateway.get_if_there(path, Description)
            before = (old and old.data) or ""
            after = _PARAGRAPH.sub(replaced, before)
            if may_add and paragraph not in after:
                starts = [own.start() for own in _PARAGRAPH.finditer(after) if _is_ours(own)]
                start = min([*starts, (after + _PLACE).index(_PLACE)])
                after = after[:start] + paragraph + after[start:].replace(_PLACE, "")
            body = {**self.of.reference, "data": after}
            if after == before:
                return
            if not after:
                self.gateway.delete(path)
            elif old:
                self.gateway.send("PUT", path, object, {**body, "id": old.id})
            elif not self.gateway.create(path, body):
                raise Unsettled("Somebody else is writing the same description.")

        with _DESCRIBING[self.of.id % len(_DESCRIBING)]:
            self.gateway.retried(attempt)


def download(gateway: Gateway, file: int) -> bytes:
    return gateway.download([f"attachedfile/{file}/download"], bytes)


def _is_ours(paragraph: re.Match[str]) -> bool:
    return paragraph[3] == _checksum(paragraph[1], paragraph[2])


def _checksum(title: str, text: str) -> str:
    return f"{zlib.crc32(f'{title} {text}'.encode()):08x}"

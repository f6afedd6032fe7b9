"""Properties, attached files and the description. Each write looks first, so it is safe to repeat."""

import re
import sys
import zlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from http import HTTPStatus

from allred.cytomine.server.gateway import Gateway, Refused, Unsettled
from allred.cytomine.server.records import AttachedFile, Description, Domain, Identified, Listing, Property

# The checksum tells our paragraph from one that a person has since edited.
_PARAGRAPH = re.compile(r"<p><strong>([^<]*)</strong> ([^<]*) \[([0-9a-f]{8})\]</p>")


@dataclass(frozen=True)
class Metadata:
    gateway: Gateway
    of: Domain

    def properties(self) -> list[Property]:
        return self.gateway.get(f"{self.of.path}/property.json", Listing[Property]).collection

    def set_properties(
        self, stages: Sequence[Sequence[str]], values: Mapping[str, str], ours: Collection[tuple[str, str]]
    ) -> None:
        """Leave one property for each value, and no other under the keys of the stages.

        Old values go before any new one comes, so a failure never leaves two scores mixed. Each stage is
        verified before the next, so no score stands without its flags. A property that is not among
        `ours` was typed by a person: it gets another key instead of being deleted.
        """

        outstanding = sys.maxsize

        def differences() -> tuple[list[Property], set[str]]:
            nonlocal outstanding
            present = sorted(self.properties(), key=lambda each: -each.id)
            right = {each.key: each.id for each in present if values.get(each.key) == each.value}
            keys = [key for stage in reversed(stages) for key in stage]
            stale = [
                each for key in keys for each in present if each.key == key and each.id != right.get(key)
            ]
            outstanding = len(stale) + len(values) - len(right)
            return stale, values.keys() - right.keys()

        def attempt() -> None:
            stale, missing = differences()
            for each in stale:
                if (each.key, each.value) not in ours and self._rename(each, f"{each.key} (manual)"):
                    continue
                self.gateway.delete(f"{self.of.path}/property/{each.id}.json")
            for stage in stages:
                due = [key for key in stage if key in missing]
                for key in due:
                    body = {**self.of.reference, "key": key, "value": values[key]}
                    self.gateway.create(f"{self.of.path}/property.json", body)
                if stale or due:
                    stale, missing = differences()
                if stale or missing.intersection(stage):
                    raise Unsettled("Cytomine did not keep the properties as they were sent.")

        self.gateway.settled(lambda: self.gateway.retried(attempt, lambda: outstanding))

    def _rename(self, old: Property, key: str) -> bool:
        """False if that key has that value already."""
        body = {**self.of.reference, "id": old.id, "key": key, "value": old.value}
        try:
            self.gateway.send("PUT", f"{self.of.path}/property/{old.id}.json", object, body)
        except Refused as refusal:
            if refusal.status != HTTPStatus.CONFLICT:
                raise
            return False
        return True

    def files(self) -> list[AttachedFile]:
        return self.gateway.get(f"{self.of.path}/attachedfile.json", Listing[AttachedFile]).collection

    def bears_more_than(self, ours: Collection[tuple[str, str]]) -> bool:
        """Whether someone has put a tag, a description, a file or a property of their own on it."""
        tags = self.gateway.get_if_there(f"{self.of.path}/tag_domain_association.json", Listing[Identified])
        return bool(
            (tags and tags.collection)
            or self._description()
            or self.files()
            or any((each.key, each.value) not in ours for each in self.properties())
        )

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
                with suppress(Refused):  # the oldest servers cannot remove a file
                    self.gateway.delete(f"attachedfile/{file.id}.json")
        return [stored[name] for name in files]

    def describe(self, title: str, text: str, *, may_add: bool = True) -> None:
        """Replace our untouched paragraph of this title in the description, or add one at its end."""
        title, text = escape(title, quote=False), escape(text, quote=False)
        paragraph = f"<p><strong>{title}</strong> {text} [{_checksum(title, text)}]</p>"
        path = f"{self.of.path}/description.json"

        def replaced(found: re.Match[str]) -> str:
            return paragraph if found[1] == title and found[3] == _checksum(title, found[2]) else found[0]

        def attempt() -> None:
            old = self._description()
            before = (old and old.data) or ""
            after = _PARAGRAPH.sub(replaced, before)
            if may_add and paragraph not in after:
                after += paragraph
            body = {**self.of.reference, "data": after}
            if after != before and old:
                self.gateway.send("PUT", path, object, {**body, "id": old.id})
            elif after != before:
                self.gateway.create(path, body)

        try:
            self.gateway.retried(attempt)
        except Refused as refusal:
            if not refusal.is_absence:  # the paragraph only repeats the properties
                raise

    def _description(self) -> Description | None:
        return self.gateway.get_if_there(f"{self.of.path}/description.json", Description)


def download(gateway: Gateway, file: int) -> bytes:
    return gateway.download([f"attachedfile/{file}/download"], bytes)


def _checksum(title: str, text: str) -> str:
    return f"{zlib.crc32(f'{title} {text}'.encode()):08x}"

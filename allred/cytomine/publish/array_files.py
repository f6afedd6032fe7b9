"""The files of an array: attached to its image, and as a study's folder on this machine."""

import base64
from collections.abc import Mapping
from pathlib import Path

from allred.cytomine.keeping import save_files
from allred.cytomine.publish.array_record import ArrayRecord
from allred.cytomine.publish.attachments import ARRAY_FILE, Files, attached_file, viewer_url
from allred.cytomine.publish.board import Board
from allred.cytomine.publish.core_outlines import core_outlines
from allred.cytomine.publish.properties import Edition
from allred.cytomine.server.metadata import download
from allred.settings import MethodName
from allred.study import catalogue, summary_tables
from allred.study.entry import Entry
from allred.study.index import INDEX_HTML, index_html
from allred.study.thumbnails import ARRAY_JPG, THUMBNAIL_JPG

LOCATOR_PX = 600
"""Of the overview in a core's report."""


def stored_array(board: Board, method: MethodName) -> ArrayRecord | None:
    """The latest, even of a run that did not finish."""
    file = attached_file(board, Edition(method).file(ARRAY_FILE))
    return ArrayRecord.decode(download(board.gateway, file)) if file else None


def tables(record: ArrayRecord, image: str) -> Files:
    entries = record.entries(image)
    patients = {summary_tables.PATIENTS_CSV: summary_tables.patients_csv(entries)} if record.map_name else {}
    return {summary_tables.CORES_CSV: summary_tables.cores_csv(entries), **patients}


def core_urls(board: Board, record: ArrayRecord, user: int) -> dict[str, str]:
    image, outlines = viewer_url(board), core_outlines(board, record, user)
    own = {name: f"{image}/annotation/{outline.id}" for name, outline in outlines.items()}
    return {core.name: own.get(core.name, image) for core in record.cores}


def attached_pages(board: Board, record: ArrayRecord, user: int) -> Files:
    """An attached page can reach no other file, so the index holds its pictures and links to the viewer."""
    name, urls = board.workspace.name_of(board.image), core_urls(board, record, user)
    pictures = {core.name: core.picture for core in record.cores}

    def picture(entry: Entry) -> str:
        return f"data:image/jpeg;base64,{base64.b64encode(pictures.get(entry.core, record.picture)).decode()}"

    index = index_html(record.entries(name), name, lambda entry: urls[entry.core], picture)
    return tables(record, name) | {INDEX_HTML: index}


def save_array(out: Path, image: int, record: ArrayRecord, of_cores: Mapping[str, Files]) -> list[str]:
    """As `allred score` would, so that the tables take in the folder's other arrays. Returns notes."""
    method = record.run.method
    study = out if method is MethodName.DEFAULT else out / method
    save_files(study / str(image), {ARRAY_JPG: record.picture})
    for core in record.found:
        save_files(study / str(image) / core.name, of_cores[core.name] | {THUMBNAIL_JPG: core.picture})
    return catalogue.publish(study, record.entries(str(image)))

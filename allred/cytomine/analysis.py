"""The part of scoring an image that only reads from the server, so that it can run on any machine."""

import gzip
from dataclasses import dataclass, replace

import msgspec

from allred.cytomine.credentials import KEY_VARIABLES, Credentials
from allred.cytomine.gateway import Gateway
from allred.cytomine.models import unpacked
from allred.cytomine.records import Image, User
from allred.cytomine.slide import RemoteSlide
from allred.errors import AllredError
from allred.pipeline import Progress, analyze
from allred.regions import Region
from allred.report.files import CELLS_CSV, REPORT_HTML, RESULT_JSON, cells_csv, result_json
from allred.report.page import render_report
from allred.result import Result
from allred.settings import Settings
from allred.slides.slide import Slide

CELLS_FILE = f"{CELLS_CSV}.gz"


@dataclass(frozen=True)
class Analysis:
    result: Result
    files: dict[str, bytes]
    """result.json, the cell table and the report, in that order."""
    notes: list[str]

    @classmethod
    def of(cls, result: Result, slide: Slide) -> "Analysis":
        notes = []
        try:
            report = render_report(result, slide)
        except AllredError:
            report = render_report(result)
            notes.append("The pictures for the report could not be fetched, so it has none.")
        files = {
            RESULT_JSON: result_json(result),
            CELLS_FILE: gzip.compress(cells_csv(result), compresslevel=4, mtime=0),
            REPORT_HTML: report.encode(),
        }
        return cls(msgspec.structs.replace(result, overview=None), files, notes)


@dataclass(frozen=True)
class Task:
    """It holds no key, since a cluster sends it over the network and may log it."""

    origin: str
    quotes_server: bool
    image: Image
    name: str
    regions: dict[int, Region]
    """By annotation."""
    settings: Settings
    model: bytes | None

    def run(self, gateway: Gateway, progress: Progress | None = None) -> Analysis:
        slide = RemoteSlide(gateway, self.image, self.name)
        with unpacked(self.model) as model:
            result = analyze(slide, self.regions.values(), replace(self.settings, model=model), progress)
        return Analysis.of(result, slide)

    def run_on_worker(self) -> Analysis:
        try:
            credentials = Credentials.from_environment(self.origin)
        except AllredError:
            raise AllredError(
                f"A worker of the cluster has no API keys. Set {' and '.join(KEY_VARIABLES)} for each worker."
            ) from None
        gateway = Gateway(credentials)
        gateway.quotes_server = self.quotes_server
        gateway.sign_in(User)
        return self.run(gateway)

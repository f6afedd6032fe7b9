"""The part of scoring an image that only reads from the server, so that it can run on any machine."""

import gzip
from dataclasses import dataclass, replace

import msgspec

from allred.cells import Cells
from allred.cytomine.actions.models import unpacked
from allred.cytomine.server.credentials import KEY_VARIABLES, Credentials
from allred.cytomine.server.gateway import Gateway
from allred.cytomine.server.records import Image, User
from allred.cytomine.server.slide import RemoteSlide
from allred.errors import AllredError
from allred.pipeline import Progress, analyze
from allred.regions import Region
from allred.report.files import CELLS_CSV, REPORT_HTML, RESULT_JSON, cells_csv, result_json
from allred.report.page import render_report
from allred.result import Result
from allred.settings import Settings
from allred.slides.slide import Slide

CELLS_FILE = f"{CELLS_CSV}.gz"
FILE_NAMES = RESULT_JSON, CELLS_FILE, REPORT_HTML

Files = dict[str, bytes]


def result_files(result: Result, slide: Slide) -> Files:
    contents = (
        result_json(result),
        gzip.compress(cells_csv(result), compresslevel=4, mtime=0),
        render_report(result, slide).encode(),
    )
    return dict(zip(FILE_NAMES, contents, strict=True))


def read_cells(content: bytes) -> Cells:
    from allred.tables.points import read_points  # a first run has no use for the table readers

    points = read_points(content, CELLS_FILE)
    if (points.grade < 0).any():
        raise AllredError(f"{CELLS_FILE} is not a cell table of ours. Score the image again.")
    return Cells.of(points.x_px, points.y_px, points.grade, points.tumor == 1, points.dab_od)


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

    def analyze(self, gateway: Gateway, progress: Progress | None = None) -> Result:
        with unpacked(self.model) as model:
            settings = replace(self.settings, model=model)
            return analyze(self._slide(gateway), self.regions.values(), settings, progress)

    def files(self, gateway: Gateway, result: Result) -> Files:
        return result_files(result, self._slide(gateway))

    def run_on_worker(self) -> tuple[Result, Files]:
        try:
            credentials = Credentials.from_environment(self.origin)
        except AllredError:
            raise AllredError(
                f"A worker of the cluster has no API keys. Set {' and '.join(KEY_VARIABLES)} for each worker."
            ) from None
        gateway = Gateway(credentials)
        gateway.quotes_server = self.quotes_server
        gateway.sign_in(User)
        result = self.analyze(gateway)
        return msgspec.structs.replace(result, overview=None), self.files(gateway, result)

    def _slide(self, gateway: Gateway) -> RemoteSlide:
        return RemoteSlide(gateway, self.image, self.name)

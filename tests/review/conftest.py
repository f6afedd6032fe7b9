import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from shapely import box

from allred.assessment import assess
from allred.cells import Cells
from allred.cli import main
from allred.regions.areas import Region, Role
from allred.report.files import write_result
from allred.result import Run
from allred.settings import Marker, MethodName


@pytest.fixture
def allred(monkeypatch, capsys, tmp_path):
    """Runs the command line in an empty folder. `error` is the message that it exits with."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["allred", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        text = capsys.readouterr().out
        is_json = "--json" in arguments and not stop.value.code
        return SimpleNamespace(error=stop.value.code, text=text, json=json.loads(text) if is_json else None)

    return run


@pytest.fixture
def analysis():
    """Makes a result on a grid of nuclei 20 px apart, 20 to a row.

    Rows 0 to 29 are the tumour: 5 weak nuclei, then 595 negative. Rows 30 to 34 are its stroma, and rows
    40 and 41 a stained control.
    """

    def make(flags=(), **record):
        row, column = np.divmod(np.r_[0:700, 800:840], 20)
        grade = np.repeat([1, 0, 3], [5, 695, 40])
        cells = Cells.of(10 + 20 * column, 10 + 20 * row, grade, tumor=row < 30, dab_od=0.25)
        regions = [Region(box(0, 0, 400, 700), "=1+1"), Region(box(0, 800, 400, 840), "Duct", Role.CONTROL)]
        usual = {"marker": Marker.ER, "method": MethodName.DEFAULT, "software_version": "0", "image": "a.svs"}
        run = Run(**usual | {"width_px": 1000, "height_px": 1000, "pixel_size_um": 0.5} | record)
        return assess(cells, regions, run, flags)

    return make


@pytest.fixture
def scored(analysis, tmp_path):
    """Writes such a result as `allred score` does, and gives its folder."""

    def write(flags=(), **record):
        result = analysis(flags, **record)
        write_result(result, tmp_path / "results" / result.run.image)
        return tmp_path / "results" / result.run.image

    return write

"""The list of images that goes with a labelled set's points."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from allred.errors import AllredError
from allred.tables.table import Table, key_of, naming, read_table

IMAGES_CSV = "images.csv"
IMAGE_COLUMNS = ("image", "image name", "image filename", "slide", "file", "filename")

_SIZE_COLUMNS = ("mpp", "pixel size", "pixel size um", "pixel size μm")
_PATIENT_COLUMNS = ("patient", "patient id", "case", "case id")
_IS_TEST = {"": False, "train": False, "training": False} | dict.fromkeys(
    ("test", "testing", "val", "valid", "validation"), True
)


@dataclass(frozen=True)
class ImageList:
    """A column is checked only when it is asked for."""

    table: Table

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(read_table(path, naming(IMAGE_COLUMNS), "the column image"))

    def names(self) -> list[str]:
        table, column = self.table, self.table.find(*IMAGE_COLUMNS)
        assert column is not None
        if not len(table):
            raise AllredError(f"{table.name} lists no image. Add a row for each.")
        names, codes = table.codes(column)
        table.refuse(table.cells[:, column] == "", column, "names no image. Fill it in, or delete the row.")
        table.refuse(codes != np.arange(len(table)), column, "is listed twice. Keep one row.")
        return names

    def pixel_sizes_um(self) -> dict[str, float]:
        """For the images that state one."""
        if (column := self.table.find(*_SIZE_COLUMNS)) is None:
            return {}
        sizes = zip(self.names(), self.table.numbers(column, required=False).tolist(), strict=True)
        return {name: size for name, size in sizes if not np.isnan(size)}

    def patients(self) -> list[str]:
        return self.table.optional_text(*_PATIENT_COLUMNS)

    def are_tests(self) -> list[bool]:
        if (column := self.table.find("split", "set", "subset")) is None:
            return [False] * len(self.table)
        splits = [key_of(value) for value in self.table.text(column)]
        self.table.refuse(
            [split not in _IS_TEST for split in splits], column, "is neither train nor test. Use one."
        )
        return [_IS_TEST[split] for split in splits]

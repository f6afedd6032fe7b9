"""A pathologist's percentage and intensity for each slide, from a table or from properties."""

from allred.errors import AllredError
from allred.settings import Marker
from allred.tables.manual import Sheet, manual_reads
from allred.tables.read_columns import heading
from allred.tables.reads import Field, Read


def slide_reads(sheet: Sheet, reader: str | None) -> list[Read]:
    """One for each row. They are empty if the sheet is about something else, such as `Ki-67 %`."""
    reads = [Read()] * len(sheet.rows)
    if not reader and not any(
        named.field in (Field.PERCENT, Field.INTENSITY)
        and (named.is_a_persons or not named.owner)
        and any(row[column] for row in sheet.rows)
        for column, named in enumerate(map(heading, sheet.header))
    ):
        return reads
    marker_of: dict[int, Marker] = {}
    for row, marker, read in manual_reads(sheet, reader).reads:
        if marker and not read.is_empty and marker_of.setdefault(row, marker) is not marker:
            raise AllredError(f"{sheet.places[row]} has both an ER and a PR score. Keep that of its stain.")
        try:
            reads[row] = reads[row].joined(read)
        except AllredError as problem:
            raise AllredError(f"{sheet.places[row]} {problem}") from None
    return reads

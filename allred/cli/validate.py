"""`allred validate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from allred.settings import Marker

if TYPE_CHECKING:
    from allred.evaluation.validation import Validation

ValidationOutOption = Annotated[
    Path, Option("--out", metavar="DIR", help="Folder for validation.html and its JSON.")
]
ReaderOption = Annotated[
    str | None,
    Option("--reader", metavar="NAME", help="Whose reads to take, where there are several people's."),
]
OnlyMarkerOption = Annotated[
    Marker | None,
    Option("--marker", case_sensitive=False, help="Validate only this one; reads that name none are of it."),
]


def validate(
    results: Annotated[Path, Argument(metavar="RESULTS", help="A folder from `allred score`.")],
    manual: Annotated[
        Path,
        Argument(metavar="MANUAL.csv", help="A row for each image, core or patient, with its manual read."),
    ],
    out: ValidationOutOption,
    reader: ReaderOption = None,
    marker: OnlyMarkerOption = None,
) -> None:
    """Set results against a laboratory's manual reads, on a page to print and sign.

    A read is any of status, percentage or range, intensity, Allred score and H-score.

    Example: allred validate results manual.csv --out validation
    """
    from allred.evaluation.study_cases import validate_folder
    from allred.evaluation.validation_files import validation_files

    validation = validate_folder(results, manual, out, reader, marker)
    save_validation(validation, validation_files(validation), out)


def save_validation(validation: "Validation", files: Mapping[str, bytes], out: Path) -> None:
    from allred.cli.readout import say
    from allred.evaluation.validation_files import VALIDATION_HTML, validation_text
    from allred.report.atomic import write_together

    write_together({out / name: content for name, content in files.items()})
    say(f"{validation_text(validation)}\nPage: {out / VALIDATION_HTML}")

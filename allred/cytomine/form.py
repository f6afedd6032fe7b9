"""The command line that Cytomine's router builds from descriptor.json."""

import argparse
from collections.abc import Sequence
from typing import Annotated, NoReturn

import msgspec

from allred.cytomine.request import DEFAULT_MAX_POINTS, Request, Wording
from allred.cytomine.server.credentials import Credentials
from allred.errors import AllredError
from allred.scoring import GRADE_NAMES
from allred.settings import Marker, MethodName, Settings

WORDING = Wording(
    pixel_size='"Pixel size (µm)"',
    region_term='"Regions to score"',
    all_tissue='"Score all tissue"',
    grade_terms='the four "Term for" fields',
    model='"Model"',
    layer='"Annotator"',
    array='"Microarray"',
    # The router passes a field to two shells unquoted, so the form takes no free text.
    meanings="the command line's --meaning",
)
_HELP = "The Cytomine job; descriptor.json explains its inputs."
_NUMBER_FIELDS = {"pixel_size_um": WORDING.pixel_size, "max_points": '"Most dots for an image"'}
_GRADE_FIELDS = [f"term_{name}" for name in GRADE_NAMES.values()]


class Form(msgspec.Struct, frozen=True):
    """A field for each input of descriptor.json, but the address and the keys."""

    cytomine_id_project: int
    cytomine_id_software: int
    images: Annotated[str, msgspec.Meta(pattern=r"^\d+(,\d+)*$")]
    region_term: int | None = None
    marker_pr: bool = False
    exclude_term: int | None = None
    control_term: int | None = None
    rescore: bool = False
    all_tissue: bool = False
    tma: bool = False
    all_nuclei: bool = False
    pixel_size_um: float | None = None
    max_points: Annotated[int, msgspec.Meta(ge=0)] = DEFAULT_MAX_POINTS
    single_points: bool = False
    method_fauzi2022: bool = False
    method_sarikoc2013: bool = False
    model: int | None = None
    term_negative: int | None = None
    term_weak: int | None = None
    term_moderate: int | None = None
    term_strong: int | None = None
    compare: bool = False
    annotator: int | None = None
    upload_disagreements: bool = False
    validate: bool = False

    def request(self) -> Request:
        if self.method_fauzi2022 and self.method_sarikoc2013:
            raise AllredError('Both "Method" boxes are ticked. Tick one, or neither for the default method.')
        if self.rescore and self.compare:
            raise AllredError(
                '"Rescore corrected dots" and "Compare with manual points" are both ticked. Tick one.'
            )
        if self.validate and (self.rescore or self.compare):
            raise AllredError('"Validate against manual reads" is a run of its own. Untick the others.')
        if self.upload_disagreements and not self.compare:
            raise AllredError('"Upload the disagreements" needs "Compare with manual points". Tick that too.')
        method = MethodName.FAUZI2022 if self.method_fauzi2022 else MethodName.DEFAULT
        settings = Settings(
            marker=Marker.PR if self.marker_pr else Marker.ER,
            method=MethodName.SARIKOC2013 if self.method_sarikoc2013 else method,
            pixel_size_um=self.pixel_size_um,
            all_nuclei=self.all_nuclei,
        )
        return Request(
            project=self.cytomine_id_project,
            images=tuple(map(int, self.images.split(","))),
            settings=settings,
            stored_model=self.model,
            region_term=self.region_term,
            exclude_term=self.exclude_term,
            control_term=self.control_term,
            grade_terms=tuple(getattr(self, name) for name in _GRADE_FIELDS),
            all_tissue=self.all_tissue,
            is_array=self.tma,
            max_points=self.max_points,
            single_points=self.single_points,
            layer=self.annotator,
            upload_disagreements=self.upload_disagreements,
            wording=WORDING,
        )


class Launch:
    """The keys are read first, so that a fault in the form can be reported to the job."""

    def __init__(self, arguments: Sequence[str]) -> None:
        parser = _Parser("run.py", description=_HELP, allow_abbrev=False)
        for name in "cytomine_host", "cytomine_public_key", "cytomine_private_key":
            parser.add_argument(f"--{name}", required=True)
        for name in Form.__struct_fields__:
            parser.add_argument(f"--{name}", nargs="?")
        parsed, rest = parser.parse_known_args(arguments)
        self.credentials = Credentials(
            parsed.cytomine_host, parsed.cytomine_public_key, parsed.cytomine_private_key
        )
        self._values = {name: value for name, value in vars(parsed).items() if value is not None}
        # Words such as `python run.py` reach a container's entry point too, and mean nothing here.
        self._unknown = [word.partition("=")[0] for word in rest if word.startswith("--")]

    def form(self) -> Form:
        if self._unknown:
            raise AllredError(
                f"This release has no input {', '.join(self._unknown)}. Ask your administrator to install "
                "the app again."
            )
        try:
            return msgspec.convert(self._values, Form, strict=False)
        except msgspec.ValidationError as error:
            for name, label in _NUMBER_FIELDS.items():
                if f"$.{name}" in str(error):
                    raise AllredError(
                        f"{label} cannot be {self._values[name]}. Correct it, or leave it empty."
                    ) from None
            raise AllredError(f"The form is not complete or not valid ({error}). Launch it again.") from None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise AllredError(f"run.py: {message}. Cytomine starts it; by hand, use `allred cytomine score`.")

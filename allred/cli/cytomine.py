"""`allred cytomine`: the same work as the job, on any generation of server, with a person's API keys."""

from contextlib import AbstractContextManager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, Typer

from allred.cli import common
from allred.cli import override as choices
from allred.cli.train import FineTune, FromScratch, GradeLimits, GradesFromDab, Seed, StartModel
from allred.cli.validate import OnlyMarkerOption, ReaderOption, ValidationOutOption, save_validation
from allred.cytomine.request import DEFAULT_MAX_POINTS, IN_THE_VIEWER, Request
from allred.settings import Marker, MethodName, Settings
from allred.study.arrays.core_map import Orientation
from allred.training.options import TrainingOptions, parse_grade_limits

if TYPE_CHECKING:
    from allred.cytomine.actions.batch import Batch

app = Typer(
    name="cytomine",
    help="Work on a Cytomine server. The keys come from CYTOMINE_PUBLIC_KEY and CYTOMINE_PRIVATE_KEY.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_MAP_HELP = "The patient of each core; by default, a map attached to the image. It implies --tma."

Host = Annotated[str | None, Option("--host", metavar="URL", help="The server. By default, CYTOMINE_HOST.")]
Project = Annotated[int | None, Option("--project", metavar="ID", min=1, help="Every image of this project.")]
Images = Annotated[
    list[int] | None, Option("--image", metavar="ID", min=1, help="An image; may be repeated.")
]
RegionTerm = Annotated[
    str | None,
    Option(
        "--region-term",
        metavar="TERM",
        help="The regions' term. By default, Tumor, and your outlines with none.",
    ),
]
ExcludeTerm = Annotated[str | None, Option("--exclude-term", metavar="TERM", help="Of regions to leave out.")]
ControlTerm = Annotated[str | None, Option("--control-term", metavar="TERM", help="Of controls.")]
GradeTerms = Annotated[
    tuple[str, str, str, str] | None,
    Option("--grade-terms", metavar="N W M S", help="Existing terms for the four grades."),
]
Layer = Annotated[
    str | None, Option("--layer", metavar="USER", help="Read this person's outlines and points, not yours.")
]
MaxPoints = Annotated[
    int, Option("--max-points", metavar="N", min=0, help="Most dots for an image; 0 lifts the limit.")
]
Model = Annotated[
    str | None,
    Option("--model", metavar="MODEL", help="A model folder, or a model stored with the project."),
]
DryRun = Annotated[bool, Option("--dry-run", help="Write nothing to Cytomine; print what would be written.")]
Out = Annotated[Path | None, Option("--out", metavar="DIR", help="Keep the files on this machine too.")]


def _request(
    project: int | None = None, image: list[int] | None = None, model: str | None = None, **options: Any
) -> Request:
    """Each option is a field of `Settings` or of `Request`. One that is None keeps that field's default."""
    folder = Path(model) if model and Path(model).is_dir() else None
    given: dict[str, Any] = {
        name: tuple(each) if isinstance(each, list) else each
        for name, each in options.items()
        if each is not None
    }
    settings = {field.name: given.pop(field.name) for field in fields(Settings) if field.name in given}
    return Request(
        project=project,
        images=tuple(image or ()),
        settings=Settings(model=folder, **settings),
        stored_model=None if folder else model,
        **given,
    )


def _working(
    label: str, host: str | None, as_json: bool = False, **options: Any
) -> AbstractContextManager["Batch"]:
    from allred.cli.terminal import working

    return working(host, _request(**options), label, as_json)


@app.command()
def watch(
    host: Host = None,
    project: Annotated[
        list[int] | None,
        Option("--project", metavar="ID", min=1, help="Serve only this project; may be repeated."),
    ] = None,
    model: Model = None,
    max_points: MaxPoints = DEFAULT_MAX_POINTS,
    meanings: common.MeaningOption = None,
    workers: common.WorkersOption = None,
) -> None:
    """Do what people ask for in the viewer, by giving an outline a term, until stopped.

    The terms are "Score ER", "Score PR", "Score ER array", "Score PR array", "Rescore", "Edit dots",
    "Lift refusal", "Own score" and "Undo override". It serves every project that the account manages.

    Example: allred cytomine watch
    """
    from allred.cli.terminal import connected, log
    from allred.cytomine.watch import Watcher
    from allred.methods import load_method
    from allred.regions.roles import Vocabulary

    request = _request(
        model=model, max_points=max_points, meanings=meanings, workers=workers, wording=IN_THE_VIEWER
    )
    load_method(MethodName.DEFAULT, request.settings.model)
    Vocabulary(request.settings.meanings)  # a bad one is refused now, and not at each request
    with connected(host, interrupts=False) as gateway:
        Watcher(gateway, request, project or (), log).run()


@app.command()
def score(
    host: Host = None,
    project: Project = None,
    image: Images = None,
    region_term: RegionTerm = None,
    exclude_term: ExcludeTerm = None,
    control_term: ControlTerm = None,
    meanings: common.MeaningOption = None,
    all_tissue: Annotated[
        bool, Option("--all-tissue", help="Score all of an image without regions.")
    ] = False,
    is_array: Annotated[bool, Option("--tma", help="Tissue microarrays: score each core alone.")] = False,
    core_map: Annotated[
        Path | None, Option("--tma-map", metavar="FILE", exists=True, dir_okay=False, help=_MAP_HELP)
    ] = None,
    orientation: Annotated[
        Orientation | None,
        Option(
            "--tma-orientation",
            case_sensitive=False,
            help="What to do to the map so that it lies like the image. It implies --tma.",
        ),
    ] = None,
    layer: Layer = None,
    marker: common.MarkerOption = Marker.ER,
    pixel_size_um: common.MppOption = None,
    method: common.MethodOption = MethodName.DEFAULT,
    model: Model = None,
    all_nuclei: common.AllNucleiOption = False,
    grade_terms: GradeTerms = None,
    max_points: MaxPoints = DEFAULT_MAX_POINTS,
    single_points: Annotated[
        bool, Option("--single-points", help="Group no dots, so that each can be edited in place. Slow.")
    ] = False,
    dry_run: DryRun = False,
    out: Out = None,
    workers: common.WorkersOption = None,
    scheduler: Annotated[
        str | None, Option("--scheduler", metavar="ADDRESS", help="Analyse on this Dask cluster.")
    ] = None,
) -> None:
    """Score images, and store the dots in your layer and the score as properties.

    Example: allred cytomine score --image 1234 --region-term Tumour
    """
    is_array = is_array or bool(core_map or orientation)
    with _working("Scoring", **locals()) as batch:
        from allred.cytomine.actions import score as action

        action.score(batch)


@app.command()
def rescore(
    host: Host = None,
    project: Project = None,
    image: Images = None,
    layer: Layer = None,
    exclude_term: ExcludeTerm = None,
    control_term: ControlTerm = None,
    meanings: common.MeaningOption = None,
    method: common.MethodOption = MethodName.DEFAULT,
    model: Model = None,
    dry_run: DryRun = False,
    out: Out = None,
    workers: common.WorkersOption = None,
) -> None:
    """Score the dots as people have corrected them, with any new examples, leave-outs and controls.

    Example: allred cytomine rescore --image 1234
    """
    with _working("Rescoring", **locals()) as batch:
        from allred.cytomine.actions import rescore as action

        action.rescore(batch)


@app.command()
def override(
    image: Annotated[int, Option("--image", metavar="ID", min=1, help="The image.")],
    host: Host = None,
    core: Annotated[
        str | None, Option("--core", metavar="NAME", help="Of an array: the core, such as B3.")
    ] = None,
    lift: choices.Lift = False,
    percent: choices.Percent = None,
    intensity: choices.Intensity = None,
    undo: choices.Undo = False,
    reason: choices.Reason = "",
    by: Annotated[
        str | None, Option("--by", metavar="NAME", help="Who decides, if not the owner of the keys.")
    ] = None,
    layer: Layer = None,
    method: common.MethodOption = MethodName.DEFAULT,
    dry_run: DryRun = False,
    out: Out = None,
) -> None:
    """Lift a refusal, or enter your own final score. It is stored as the corrected score.

    Example: allred cytomine override --image 1234 --percent 80 --intensity strong
    """
    from allred.cytomine.actions import rescore as action
    from allred.overrides import Decision

    what = choices.chosen(lift, percent, intensity, undo)
    with _working(
        "Overriding", host, image=[image], core=core, method=method, layer=layer, dry_run=dry_run, out=out
    ) as batch:
        account = batch.workspace.user.username
        action.rescore(
            batch, Decision(what, f"{by} (account {account})" if by and by.strip() else account, reason)
        )


@app.command()
def compare(
    host: Host = None,
    project: Project = None,
    image: Images = None,
    layer: Layer = None,
    region_term: RegionTerm = None,
    exclude_term: ExcludeTerm = None,
    meanings: common.MeaningOption = None,
    method: common.MethodOption = MethodName.DEFAULT,
    radius_um: Annotated[
        float, Option("--radius-um", metavar="UM", help="How far apart two points of one nucleus may be.")
    ] = Request.radius_um,
    upload_disagreements: Annotated[
        bool, Option("--upload-disagreements", help="Mark them in your layer, to step through.")
    ] = False,
    dry_run: DryRun = False,
    as_json: common.JsonOption = False,
) -> None:
    """Compare the latest result with a person's points, inside the outlines around those points.

    Example: allred cytomine compare --project 12 --layer reader1
    """
    with _working("Comparing", **locals()) as batch:
        from allred.cli.readout import print_figures
        from allred.cytomine.actions import compare as action
        from allred.evaluation.text import comparison_text

        if figures := action.compare(batch):
            print_figures(figures, comparison_text(figures), as_json)


@app.command()
def agreement(
    keys: Annotated[
        list[str], Option("--property", metavar="KEY", help="The key of a rater's scores; may be repeated.")
    ],
    host: Host = None,
    project: Project = None,
    image: Images = None,
    method: common.MethodOption = MethodName.DEFAULT,
    plot: Annotated[Path | None, Option("--plot", metavar="FILE", help="Draw it: PNG, SVG or PDF.")] = None,
    as_json: common.JsonOption = False,
) -> None:
    """How well the automatic scores agree with manual ones that are stored as a property of each image.

    Example: allred cytomine agreement --project 12 --property "Manual Allred"
    """
    from allred.cli.compare import tell_agreement
    from allred.cytomine.actions.typed import read_raters

    with _working("Reading", host, project=project, image=image, method=method) as batch:
        cases, scores = read_raters(batch.workspace, keys)
    tell_agreement(cases, scores, plot, as_json)


@app.command()
def validate(
    out: ValidationOutOption,
    host: Host = None,
    project: Project = None,
    image: Images = None,
    reader: ReaderOption = None,
    marker: OnlyMarkerOption = None,
    method: common.MethodOption = MethodName.DEFAULT,
) -> None:
    """Set the scores against manual reads stored as properties, such as "Manual percent", on a page to sign.

    Example: allred cytomine validate --project 12 --out validation
    """
    from allred.cytomine.actions import validate as action

    with _working("Reading", host, project=project, image=image, method=method, out=out) as batch:
        validation, files = action.validate(batch, reader, marker)
    save_validation(validation, files, out)


@app.command()
def train(
    host: Host = None,
    project: Project = None,
    image: Images = None,
    layer: Layer = None,
    region_term: RegionTerm = None,
    exclude_term: ExcludeTerm = None,
    grade_terms: GradeTerms = None,
    method: common.MethodOption = MethodName.DEFAULT,
    model: StartModel = None,
    fine_tune: FineTune = False,
    from_scratch: FromScratch = False,
    grades_from_dab: GradesFromDab = False,
    grade_limits: GradeLimits = None,
    reader: ReaderOption = None,
    meanings: common.MeaningOption = None,
    pixel_size_um: common.MppOption = None,
    seed: Seed = 0,
    dry_run: DryRun = False,
    out: Out = None,
    workers: common.WorkersOption = None,
) -> None:
    """Make a model from people's dots, example outlines or manual scores, and store it with the project.

    Example: allred cytomine train --project 12 --region-term "Training field"
    """
    from allred.cli.readout import say
    from allred.cytomine.actions import train as action

    chosen = TrainingOptions(
        method=method,
        start=model,
        fine_tune=fine_tune,
        from_scratch=from_scratch,
        grades_from_dab=grades_from_dab,
        grade_limits_od=parse_grade_limits(grade_limits),
        seed=seed,
        workers=workers,
    )
    with _working(
        "Training",
        host,
        project=project,
        image=image,
        method=method,
        pixel_size_um=pixel_size_um,
        meanings=meanings,
        layer=layer,
        region_term=region_term,
        exclude_term=exclude_term,
        grade_terms=grade_terms,
        dry_run=dry_run,
        out=out,
    ) as batch:
        record, name = action.train(batch, chosen, lambda step: say(step, is_error=True), reader)
    say(record.text())
    if dry_run:
        say(f"Would store {name} with the project.")
    else:
        say(f"Stored {name} with the project. Pick it as Model in the launch form, or give it to --model.")

"""`allred cytomine`: the same work as the job, on any generation of server, with a person's API keys."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from allred.cli import common
from allred.cli import override as choices
from allred.cli.train import GradeLimits
from allred.cli.validate import OnlyMarkerOption, ReaderOption, ValidationOutOption, save_validation
from allred.cytomine.request import DEFAULT_MAX_POINTS, Request
from allred.settings import Marker, MethodName, Settings
from allred.study.arrays.map_orientation import Orientation
from allred.training.options import TrainingOptions, parse_grade_limits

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


@app.command()
def watch(
    host: Host = None,
    project: Annotated[
        list[int] | None,
        Option("--project", metavar="ID", min=1, help="Serve only this project; may be repeated."),
    ] = None,
    model: Model = None,
    max_points: MaxPoints = DEFAULT_MAX_POINTS,
    meaning: common.MeaningOption = None,
    workers: common.WorkersOption = None,
) -> None:
    """Do what people ask for in the viewer, by giving an outline a term, until stopped.

    The terms are "Score ER", "Score PR", "Score ER array", "Score PR array", "Rescore", "Edit dots",
    "Lift refusal", "Own score" and "Undo override". It serves every project that the account manages.

    Example: allred cytomine watch
    """
    from allred.cli.terminal import connected, log
    from allred.cytomine.request import IN_THE_VIEWER
    from allred.cytomine.watch import Watcher
    from allred.methods import load_method
    from allred.regions.roles import Vocabulary

    folder = _model_folder(model)
    load_method(MethodName.DEFAULT, folder)
    Vocabulary(meaning or ())  # a bad one is refused now, and not at each request
    request = Request(
        settings=Settings(model=folder, workers=workers, meanings=tuple(meaning or ())),
        stored_model=None if folder else model,
        max_points=max_points,
        wording=IN_THE_VIEWER,
    )
    with connected(host, interrupts=False) as gateway:
        Watcher(gateway, request, project or (), log).run()


def _model_folder(model: str | None) -> Path | None:
    return Path(model) if model and Path(model).is_dir() else None


@app.command()
def score(
    host: Host = None,
    project: Project = None,
    image: Images = None,
    region_term: RegionTerm = None,
    exclude_term: ExcludeTerm = None,
    control_term: ControlTerm = None,
    meaning: common.MeaningOption = None,
    all_tissue: Annotated[
        bool, Option("--all-tissue", help="Score all of an image without regions.")
    ] = False,
    tma: Annotated[bool, Option("--tma", help="Tissue microarrays: score each core alone.")] = False,
    tma_map: Annotated[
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
    mpp: common.MppOption = None,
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
    from allred.cli.terminal import working
    from allred.cytomine.actions import score as action

    folder = _model_folder(model)
    request = Request(
        project=project,
        images=tuple(image or ()),
        settings=Settings(
            marker=marker,
            method=method,
            model=folder,
            pixel_size_um=mpp,
            all_nuclei=all_nuclei,
            meanings=tuple(meaning or ()),
            workers=workers,
        ),
        stored_model=None if folder else model,
        region_term=region_term,
        exclude_term=exclude_term,
        control_term=control_term,
        grade_terms=grade_terms or (),
        all_tissue=all_tissue,
        is_array=bool(tma or tma_map or orientation),
        core_map=tma_map,
        orientation=orientation,
        max_points=max_points,
        single_points=single_points,
        layer=layer,
        dry_run=dry_run,
        out=out,
        scheduler=scheduler,
    )
    with working(host, request, "Scoring") as batch:
        action.score(batch)


@app.command()
def rescore(
    host: Host = None,
    project: Project = None,
    image: Images = None,
    layer: Layer = None,
    exclude_term: ExcludeTerm = None,
    control_term: ControlTerm = None,
    meaning: common.MeaningOption = None,
    method: common.MethodOption = MethodName.DEFAULT,
    model: Model = None,
    dry_run: DryRun = False,
    out: Out = None,
    workers: common.WorkersOption = None,
) -> None:
    """Score the dots as people have corrected them, with any new examples, leave-outs and controls.

    Example: allred cytomine rescore --image 1234
    """
    from allred.cli.terminal import working
    from allred.cytomine.actions import rescore as action

    folder = _model_folder(model)
    request = Request(
        project=project,
        images=tuple(image or ()),
        settings=Settings(method=method, model=folder, workers=workers, meanings=tuple(meaning or ())),
        stored_model=None if folder else model,
        exclude_term=exclude_term,
        control_term=control_term,
        layer=layer,
        dry_run=dry_run,
        out=out,
    )
    with working(host, request, "Rescoring") as batch:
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
    from allred.cli.terminal import working
    from allred.cytomine.actions import rescore as action
    from allred.overrides import Decision

    what = choices.chosen(lift, percent, intensity, undo)
    request = Request(
        images=(image,), core=core, settings=Settings(method=method), layer=layer, dry_run=dry_run, out=out
    )
    with working(host, request, "Overriding") as batch:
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
    meaning: common.MeaningOption = None,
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
    from allred.cli.terminal import print_figures, working
    from allred.cytomine.actions import compare as action
    from allred.evaluation.text import comparison_text

    request = Request(
        project=project,
        images=tuple(image or ()),
        settings=Settings(method=method, meanings=tuple(meaning or ())),
        layer=layer,
        region_term=region_term,
        exclude_term=exclude_term,
        radius_um=radius_um,
        upload_disagreements=upload_disagreements,
        dry_run=dry_run,
    )
    with working(host, request, "Comparing", keeps_stdout_clear=as_json) as batch:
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
    plot: Annotated[Path | None, Option("--plot", metavar="FILE.png", help="Draw the scores.")] = None,
    as_json: common.JsonOption = False,
) -> None:
    """How well the automatic scores agree with manual ones that are stored as a property of each image.

    Example: allred cytomine agreement --project 12 --property "Manual Allred"
    """
    from allred.cli.terminal import print_figures, working
    from allred.cytomine.actions.raters import read_raters
    from allred.evaluation import agreement as statistics
    from allred.evaluation.text import agreement_text
    from allred.report.atomic import write_atomically

    request = Request(project=project, images=tuple(image or ()), settings=Settings(method=method))
    with working(host, request, "Reading") as batch:
        cases, scores = read_raters(batch.workspace, keys)
    pairs = statistics.agreement(scores)
    print_figures(
        {"format_version": 1, "raters": list(scores), "pairs": pairs}, agreement_text(pairs), as_json
    )
    if plot:
        from allred.evaluation.agreement_plot import agreement_plot

        write_atomically(plot, agreement_plot(scores, cases))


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
    from allred.cli.terminal import working
    from allred.cytomine.actions import validate as action

    request = Request(project=project, images=tuple(image or ()), settings=Settings(method=method), out=out)
    with working(host, request, "Reading") as batch:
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
    model: Annotated[
        Path | None, Option("--model", metavar="DIR", help="Start from this model, not the shipped one.")
    ] = None,
    fine_tune: Annotated[bool, Option("--fine-tune", help="Default method: train its network too.")] = False,
    from_scratch: Annotated[bool, Option("--from-scratch", help="A paper's method: start afresh.")] = False,
    grades_from_dab: Annotated[
        bool, Option("--grades-from-dab", help="Give ungraded dots model-labelled grades.")
    ] = False,
    grade_limits: GradeLimits = None,
    reader: ReaderOption = None,
    meaning: common.MeaningOption = None,
    mpp: common.MppOption = None,
    seed: Annotated[int, Option("--seed", metavar="N", min=0, help="Of the split and the fitting.")] = 0,
    dry_run: DryRun = False,
    out: Out = None,
    workers: common.WorkersOption = None,
) -> None:
    """Make a model from people's dots, example outlines or manual scores, and store it with the project.

    Example: allred cytomine train --project 12 --region-term "Training field"
    """
    from allred.cli.readout import say
    from allred.cli.terminal import working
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
    request = Request(
        project=project,
        images=tuple(image or ()),
        settings=Settings(method=method, pixel_size_um=mpp, meanings=tuple(meaning or ())),
        layer=layer,
        region_term=region_term,
        exclude_term=exclude_term,
        grade_terms=grade_terms or (),
        dry_run=dry_run,
        out=out,
    )
    with working(host, request, "Training") as batch:
        record, name = action.train(batch, chosen, lambda step: say(step, is_error=True), reader)
    say(record.text())
    if dry_run:
        say(f"Would store {name} with the project.")
    else:
        say(f"Stored {name} with the project. Pick it as Model in the launch form, or give it to --model.")

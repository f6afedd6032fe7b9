"""Labelled slides in, a validated model folder out: `train` is the entry point."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np

from allred import __version__
from allred.display import names_text
from allred.errors import AllredError
from allred.methods import load_method, shipped_model
from allred.methods.default.method import completed
from allred.methods.default.parameters import Parameters
from allred.methods.model_folder import ModelFolder
from allred.scoring import Counts
from allred.settings import MethodName, Settings
from allred.training import split, teaching
from allred.training.destination import check_destination, install
from allred.training.examples import UNGRADED, Fitted
from allred.training.fields import cut_examples
from allred.training.held_out import Validation
from allred.training.labelled import LabelledSlide
from allred.training.options import TrainingOptions
from allred.training.pairing import Pairing
from allred.training.record import RECORD, TrainingRecord, judge
from allred.training.teaching.faintness import probing
from allred.training.teaching.measured import Measured

Progress = Callable[[str], None]
"""Told each step as it begins, in a few words."""

# A detector learns that whatever is unmarked is background. Marking tumour alone stays above this.
_MIN_MARKED_SHARE = 0.2
_TILES_BETWEEN_STEPS = 50


def train(
    slides: Sequence[LabelledSlide],
    out: Path,
    options: TrainingOptions | None = None,
    progress: Progress | None = None,
) -> TrainingRecord:
    """Fit a model, compare it with the starting one on images that the fit has not seen, and write it."""
    options = options or TrainingOptions()
    if options.trains_network and not all(map(find_spec, ("torch", "onnx", "safetensors"))):
        raise AllredError("Training a network needs PyTorch. Install it with: pip install 'allred[torch]'")
    check_destination(Path(out), options.overwrite)
    with TemporaryDirectory(prefix="allred-model-") as scratch:
        record = _Training(options, Path(scratch), progress or (lambda step: None)).run(slides)
        Path(scratch, RECORD).write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
        check_destination(Path(out), options.overwrite)  # training may have taken hours
        install(Path(scratch), Path(out))
    return record


class _Training:
    def __init__(self, options: TrainingOptions, folder: Path, progress: Progress) -> None:
        self._options, self._folder, self._progress = options, folder, progress
        self._start = ModelFolder.open(options.start or shipped_model(options.method), options.method)
        self._notes: list[str] = []
        self._reports: list[str] = []
        self._model_labelled_dots = 0

    def run(self, given: Sequence[LabelledSlide]) -> TrainingRecord:
        if self._options.grade_limits_od and not (given or self._options.fine_tune):
            files, parameters = self._default_base()
            self._write(Fitted(parameters, files))
            return self._record([], [], [], self._changes(parameters))
        slides = self._graded(self._usable(given))
        is_held = split.held_for_test(slides)
        if self._options.method is MethodName.DEFAULT:
            return self._default_method(slides, is_held)
        return self._papers_method(slides, is_held)

    def _default_method(self, slides: list[LabelledSlide], is_held: split.Mask) -> TrainingRecord:
        """Teaching is quick, so with no test split every image validates in turn, and all are fitted on."""
        options, folds = self._options, list[split.Mask]()
        files, parameters = self._default_base()
        if options.fine_tune:
            is_held = is_held if is_held.any() else split.spared(slides, options.seed, 0)
            base = ModelFolder.write(self._folder, options.method, parameters, files)
            tuned = self._fit_whole(list(compress(slides, ~is_held)), base)
            files, parameters = dict(tuned.files), msgspec.convert(tuned.parameters, Parameters)
        elif not is_held.any():
            folds = split.folds(slides, options.seed)

        measured = self._measure(slides, self._write(Fitted(probing(parameters), files)))
        training = list(compress(measured, ~is_held))
        teaching.check_labels(training, parameters)
        teach = partial(teaching.teach, start=parameters, keeps_limits=bool(options.grade_limits_od))
        self._progress("Fitting")
        taught = teach(training)
        self._notes += teaching.notes(training, parameters, taught)
        model = self._write(Fitted(taught, files))

        judged = [(slide, taught) for slide in compress(measured, is_held)]
        for number, fold in enumerate(folds, 1):
            self._progress(f"Validating, round {number} of {len(folds)}")
            unseen = teach(list(compress(measured, ~fold)))
            judged += [(slide, unseen) for slide in compress(measured, fold)]
        self._progress("Validating the new model")
        after = [slide.pairing(lesson) for slide, lesson in judged]
        start = completed(self._start)
        by_start = [slide for slide, _ in judged]
        if start.files() != files:
            by_start = self._measure([slide.labelled for slide in by_start], start)
        before = [slide.pairing(start.parameters(Parameters)) for slide in by_start]
        record = self._record(list(compress(slides, ~is_held)), before, after, self._changes(taught), model)
        names = [sorted({each.name for each in compress(slides, fold)}) for fold in folds]
        return msgspec.structs.replace(record, folds=names)

    def _default_base(self) -> tuple[dict[str, bytes], Parameters]:
        base = completed(self._start)
        limits = self._options.grade_limits_od or base.parameters(Parameters).grade_limits_od
        if base.elsewhere:
            base = ModelFolder.open(shipped_model(MethodName.DEFAULT))
            self._notes.append(
                "The starting model is of release 0.2, whose network can take carbon for stain. Only its "
                "grade limits were carried over; the networks are the shipped ones."
            )
        return base.files(), msgspec.structs.replace(base.parameters(Parameters), grade_limits_od=limits)

    def _changes(self, taught: Parameters) -> list[str]:
        start = completed(self._start).parameters(Parameters)
        return [*["the networks"] * self._options.fine_tune, *teaching.changes(start, taught)]

    def _measure(self, slides: Sequence[LabelledSlide], model: ModelFolder) -> list[Measured]:
        measured = []
        for number, labelled in enumerate(slides, 1):
            step = f"Measuring {labelled.name} ({number} of {len(slides)})"
            self._progress(step)
            measured.append(Measured(labelled, model.path, self._options.workers, partial(self._tiles, step)))
        return measured

    def _tiles(self, step: str, done: int, total: int) -> None:
        if done % _TILES_BETWEEN_STEPS == 0:
            self._progress(f"{step}: {done / total:.0%}")

    def _papers_method(self, slides: list[LabelledSlide], is_held: split.Mask) -> TrainingRecord:
        split.require_each_grade(
            np.concatenate([labelled.dots.grade for labelled in compress(slides, ~is_held)]),
            "are in the annotated regions of the training images",
            "Mark more nuclei of each, or give ungraded dots model-labelled grades with --grades-from-dab.",
        )
        if not is_held.any():
            is_held = split.spared(slides, self._options.seed, split.MIN_DOTS_OF_A_GRADE)
        training, validation = list(compress(slides, ~is_held)), list(compress(slides, is_held))
        self._progress("Validating the starting model")
        before = self._pair(self._start, validation)
        model = self._write(self._fit_whole(training, self._start))
        self._progress("Validating the new model")
        return self._record(training, before, self._pair(model, validation), [], model)

    def _record(
        self,
        training: Sequence[LabelledSlide],
        before: Sequence[Pairing],
        after: Sequence[Pairing],
        changed: list[str],
        model: ModelFolder | None = None,
    ) -> TrainingRecord:
        method = self._options.method

        def validation(pairings: Sequence[Pairing], of: ModelFolder) -> Validation:
            loaded = load_method(method, of.path)
            return Validation.of(pairings, before, method, loaded.model.hash, loaded.grade_limits_od)

        old, new = (validation(before, self._start), validation(after, model)) if model else (None, None)
        return TrainingRecord(
            software_version=__version__,
            method=method,
            seed=self._options.seed,
            training_images=sorted({labelled.name for labelled in training}),
            validation_images=sorted({pairing.labelled.name for pairing in after}),
            training_dots=Counts(*_grade_counts(training).tolist()),
            model_labelled_dots=self._model_labelled_dots,
            changed=changed,
            before=old,
            after=new,
            is_better=judge(old, new)[0] if old and new else None,
            notes=self._notes,
            reports=self._reports,
        )

    def _usable(self, given: Sequence[LabelledSlide]) -> list[LabelledSlide]:
        slides = [labelled.within_regions() for labelled in given]
        if outside := sum(len(each.dots) for each in given) - sum(len(each.dots) for each in slides):
            self._notes.append(f"{outside} dots lie outside the annotated regions and were left out.")
        is_default = self._options.method is MethodName.DEFAULT
        wanted = "dot, example outline or pathologist's score" if is_default else "dot"
        usable = [s for s in slides if len(s.dots) or (is_default and (s.has_score or s.examples))]
        if not usable:
            raise AllredError(
                f"No image has a {wanted} to learn from. Add some, and check that dots lie in their regions."
            )
        if empty := [labelled.name for labelled in slides if labelled not in usable]:
            self._notes.append(f"Left out for having no {wanted}: {names_text(empty)}.")
        for labelled in usable:
            labelled.check()
        return usable

    def _graded(self, slides: list[LabelledSlide]) -> list[LabelledSlide]:
        if not self._options.grades_from_dab:
            return slides
        self._progress("Grading the dots by their DAB")
        settings = Settings(workers=self._options.workers)
        graded = [
            Pairing.analyzed(each, settings).with_model_grades() if UNGRADED in each.dots.grade else each
            for each in slides
        ]
        self._model_labelled_dots = int(_grade_counts(graded).sum() - _grade_counts(slides).sum())
        return graded

    def _pair(self, model: ModelFolder, slides: Sequence[LabelledSlide]) -> list[Pairing]:
        settings = Settings(method=self._options.method, model=model.path, workers=self._options.workers)
        return [Pairing.analyzed(labelled, settings) for labelled in slides]

    def _fit_whole(self, slides: Sequence[LabelledSlide], model: ModelFolder) -> Fitted:
        """A method's own trainer, on the pixels of the dotted fields."""
        options = self._options
        if not (slides := [labelled for labelled in slides if len(labelled.dots)]):
            raise AllredError("A network learns only from dots, and there are none. Leave out --fine-tune.")
        if options.trains_network:
            self._progress("Checking that the regions are fully marked")
            _require_full_marking(self._pair(model, slides))
        self._progress("Cutting fields")
        start = None if options.from_scratch else model
        pixel_size_um = load_method(options.method, start.path if start else None).pixel_size_um
        examples = cut_examples(slides, pixel_size_um, options.seed)
        grades = np.concatenate([example.grade for example in examples])
        if not options.fine_tune:
            split.require_each_grade(
                grades, "are in the fields that fit in memory", "Outline smaller regions."
            )
        if len(grades) < (dots := sum(len(labelled.dots) for labelled in slides)):
            self._notes.append(f"To bound memory, a sample of fields was used: {len(grades)} of {dots} dots.")
        self._progress(f"Fitting on {len(grades)} dots")
        return import_module(f"allred.training.{options.method}").fit(examples, start, options.seed)

    def _write(self, fitted: Fitted) -> ModelFolder:
        model = ModelFolder.write(self._folder, self._options.method, fitted.parameters, fitted.files)
        for name, content in fitted.reports.items():
            (self._folder / name).write_bytes(content)
            self._reports.append(name)
        return model


def _require_full_marking(pairings: Sequence[Pairing]) -> None:
    dots, found = sum(len(p.labelled.dots) for p in pairings), sum(len(p.cells) for p in pairings)
    if dots < _MIN_MARKED_SHARE * found:
        worst = max(pairings, key=lambda pairing: len(pairing.cells) - len(pairing.labelled.dots))
        raise AllredError(
            f"The training images have {dots} dots on about {found} nuclei ({worst.labelled.name}: "
            f"{len(worst.labelled.dots)} on {len(worst.cells)}), so a network would learn to miss the rest. "
            "Outline the regions in which every nucleus is marked."
        )


def _grade_counts(slides: Sequence[LabelledSlide]) -> np.ndarray:
    return split.grade_counts(np.concatenate([np.empty(0, np.int8), *(each.dots.grade for each in slides)]))

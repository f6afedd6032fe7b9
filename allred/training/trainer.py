"""Labelled slides in, a validated model folder out: `train` is the entry point."""

from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import msgspec
import numpy as np

from allred import __version__
from allred.errors import AllredError
from allred.methods import load_method, shipped_model
from allred.methods.model_folder import MANIFEST, ModelFolder
from allred.scoring import Counts
from allred.settings import MethodName, Settings
from allred.training.calibration import calibrate
from allred.training.destination import staged_folder
from allred.training.examples import UNGRADED, Fitted
from allred.training.fields import cut_examples
from allred.training.labelled import LabelledSlide
from allred.training.options import TrainingOptions
from allred.training.pairing import Pairing
from allred.training.record import RECORD, TrainingRecord
from allred.training.split import grade_counts, require_each_grade, split_by_image
from allred.training.validation import Validation

Progress = Callable[[str], None]
"""Told each step as it begins, in a few words."""

# A detector learns that whatever is unmarked is background. Marking tumour alone stays above this.
_MIN_MARKED_SHARE = 0.2


def train(
    slides: Sequence[LabelledSlide],
    out: Path,
    options: TrainingOptions | None = None,
    progress: Progress | None = None,
) -> TrainingRecord:
    """Fit on some of the images, compare before and after on the others, and write the model to `out`."""
    options = options or TrainingOptions()
    if options.trains_network and not all(map(find_spec, ("torch", "onnx", "safetensors"))):
        raise AllredError("Training a network needs PyTorch. Install it with: pip install 'allred[torch]'")
    with staged_folder(Path(out), options.overwrite) as folder:
        record = _Training(options, folder, progress or (lambda step: None)).run(slides)
        (folder / RECORD).write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
    return record


class _Training:
    def __init__(self, options: TrainingOptions, folder: Path, progress: Progress) -> None:
        self._options, self._folder, self._progress = options, folder, progress
        self._notes: list[str] = []
        self._reports: list[str] = []

    def run(self, given: Sequence[LabelledSlide]) -> TrainingRecord:
        options, start = self._options, self._start()
        marked = self._usable(given)
        slides = self._graded(marked)
        training, validation = split_by_image(slides, options.seed)
        before = self._validate(start, validation, "starting") if start else None

        if options.method is not MethodName.DEFAULT or options.fine_tune:
            model = self._write(self._fit(training, start))
        elif start:
            model = start
        else:
            raise AllredError("The package holds no default model to calibrate. Install allred again.")
        if options.method is MethodName.DEFAULT:
            model = self._write(calibrate(model, self._measurable(training, model)))

        after = self._validate(model, validation, "new")
        return TrainingRecord(
            software_version=__version__,
            method=options.method,
            seed=options.seed,
            training_images=sorted({labelled.name for labelled in training}),
            validation_images=sorted({labelled.name for labelled in validation}),
            training_dots=Counts(
                *grade_counts(np.concatenate([each.dots.grade for each in training])).tolist()
            ),
            model_labelled_dots=_graded_count(slides) - _graded_count(marked),
            before=before,
            after=after,
            is_better=after.overall > before.overall if before else None,
            notes=self._notes,
            reports=self._reports,
        )

    def _start(self) -> ModelFolder | None:
        path = self._options.start or shipped_model(self._options.method)
        is_first_of_its_method = self._options.start is None and not (path / MANIFEST).exists()
        return None if is_first_of_its_method else ModelFolder.open(path, self._options.method)

    def _usable(self, given: Sequence[LabelledSlide]) -> list[LabelledSlide]:
        slides = [labelled.within_regions() for labelled in given]
        if outside := sum(len(each.dots) for each in given) - sum(len(each.dots) for each in slides):
            self._notes.append(f"{outside} dots lie outside the annotated regions and were left out.")
        if empty := [labelled.name for labelled in slides if not len(labelled.dots)]:
            self._notes.append(f"Left out for having no dots: {_some(empty)}.")
        if len(empty) == len(slides):
            raise AllredError(
                "No dot lies in an annotated region. Check that both are in the image's pixels."
            )
        slides = [labelled for labelled in slides if len(labelled.dots)]
        for labelled in slides:
            labelled.check()
        return slides

    def _graded(self, slides: list[LabelledSlide]) -> list[LabelledSlide]:
        if not self._options.grades_from_dab:
            if not _graded_count(slides):
                raise AllredError(
                    "No dot has a grade. Label the dots N, W, M or S or, to train a detector on ungraded "
                    "dots, take model-labelled grades with --grades-from-dab."
                )
            return slides
        self._progress("Grading the dots by their DAB")
        settings = Settings(workers=self._options.workers)
        return [
            Pairing.of(labelled, settings).with_model_grades()
            if UNGRADED in labelled.dots.grade
            else labelled
            for labelled in slides
        ]

    def _pair(self, model: ModelFolder, slides: Sequence[LabelledSlide]) -> list[Pairing]:
        settings = Settings(method=self._options.method, model=model.path, workers=self._options.workers)
        return [Pairing.of(labelled, settings) for labelled in slides]

    def _validate(self, model: ModelFolder, slides: Sequence[LabelledSlide], which: str) -> Validation:
        self._progress(f"Validating the {which} model")
        limits = load_method(self._options.method, model.path).grade_limits_od
        return Validation.of(self._pair(model, slides), model.hash, limits)

    def _measurable(self, slides: Sequence[LabelledSlide], model: ModelFolder) -> list[Pairing]:
        self._progress("Measuring DAB at the dots")
        pairings = self._pair(model, slides)
        if refused := [pairing for pairing in pairings if pairing.refusal]:
            names = _some([pairing.labelled.name for pairing in refused])
            reason = f"The limits cannot be fitted on {names}. {refused[0].refusal}"
            if len(refused) == len(pairings):
                raise AllredError(reason)
            self._notes.append(reason)
        return [pairing for pairing in pairings if not pairing.refusal]

    def _fit(self, slides: Sequence[LabelledSlide], start: ModelFolder | None) -> Fitted:
        options = self._options
        if start and options.trains_network:
            self._progress("Checking that the regions are fully marked")
            _require_full_marking(self._pair(start, slides))
        self._progress("Cutting fields")
        start = None if options.from_scratch else start
        pixel_size_um = (
            load_method(options.method, start.path).pixel_size_um
            if start
            else import_module(f"allred.methods.{options.method}").PIXEL_SIZE_UM
        )
        examples = cut_examples(slides, pixel_size_um, options.seed)
        grades = np.concatenate([example.grade for example in examples])
        require_each_grade(grades, "are in the fields that fit in memory", "Outline smaller regions.")
        if len(grades) < (dots := sum(len(labelled.dots) for labelled in slides)):
            self._notes.append(f"To bound memory, a sample of fields was used: {len(grades)} of {dots} dots.")
        self._progress(f"Fitting on {len(grades)} dots")
        fit = import_module(f"allred.training.{options.method}").fit
        return fit(examples, start, options.seed)

    def _write(self, fitted: Fitted) -> ModelFolder:
        model = ModelFolder.write(self._folder, self._options.method, fitted.parameters, fitted.files)
        for name, content in fitted.reports.items():
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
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


def _graded_count(slides: Sequence[LabelledSlide]) -> int:
    return sum(int(grade_counts(labelled.dots.grade).sum()) for labelled in slides)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")

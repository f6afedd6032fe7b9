"""Teaches the default method a laboratory's stain. It fits the rules after the networks, without torch."""

from collections.abc import Iterator, Sequence
from itertools import compress

from msgspec.structs import replace

from allred.display import names_text
from allred.errors import AllredError
from allred.methods.default.parameters import Parameters
from allred.settings import MethodName
from allred.training.held_out import Validation
from allred.training.split import can_fold, folds
from allred.training.teaching.faintness import probing, with_peak_limits
from allred.training.teaching.grades import check_grades_rise, with_upper_limits
from allred.training.teaching.measured import MOST_PEAKS, Measured
from allred.training.teaching.stain import (
    MIN_DOTS_ON_A_SIDE,
    check_positives_are_browner,
    dots_teach_stain,
    with_stain_rule,
)
from allred.training.teaching.tumor_call import MIN_NUCLEI, with_tumor_weights

# In percent error, and in the tumour call's. Less than this is the noise of a few fields.
_HARM_PERCENT, _HARM_SHARE = 0.3, 0.02
# Chance alone pairs up to a quarter of the dots in a crowded field.
_LEAST_PAIRED_SHARE = 0.4


def check_labels(slides: Sequence[Measured], start: Parameters) -> None:
    pairings = [slide.pairing(probing(start)) for slide in slides]
    for pairing in pairings:
        dots, paired = len(pairing.labelled.dots), len(pairing.dot_rows)
        if dots >= 3 * MIN_NUCLEI and paired < _LEAST_PAIRED_SHARE * dots:
            raise AllredError(
                f"Only {paired} of the {dots} dots on {pairing.labelled.name} lie on a nucleus. Check that "
                "they are this image's, in pixels from its top left, and that its pixel size is right."
            )
    check_positives_are_browner(pairings)
    check_grades_rise(pairings)
    has_types = sum((pairing.their_tumor >= 0).sum() for pairing in pairings) >= MIN_NUCLEI
    if not (has_types or dots_teach_stain(slides) or any(slide.labelled.has_score for slide in slides)):
        raise AllredError(
            f"The labels are too few to learn from. Mark {MIN_DOTS_ON_A_SIDE} positive and as many "
            f"negative nuclei, or {MIN_NUCLEI} as tumour or stroma, or give each slide's percentage."
        )


def teach(slides: Sequence[Measured], start: Parameters, keeps_limits: bool) -> Parameters:
    """Whatever the labels say too little about stays as it was."""
    found = with_peak_limits(slides, start)
    taught = with_stain_rule(slides, found, keeps_limits)
    weights = with_tumor_weights(slides, taught).tumor_weights
    if weights != start.tumor_weights and not _tumor_lesson_harms(slides, taught):
        taught = replace(taught, tumor_weights=weights)
        if any(slide.labelled.percent_positive is not None for slide in slides):  # now of other nuclei
            taught = with_stain_rule(slides, replace(found, tumor_weights=weights), keeps_limits)
    return taught if keeps_limits else with_upper_limits(slides, taught)


def _tumor_lesson_harms(slides: Sequence[Measured], parameters: Parameters) -> bool:
    """A lesson that fits one tumour can cost another its negative cells, so it is tried on unseen ones."""
    labelled = [slide.labelled for slide in slides]
    if not can_fold(labelled):
        return False
    before, after = [], []
    for is_held in folds(labelled, seed=0):
        taught = with_tumor_weights(list(compress(slides, ~is_held)), parameters)
        before += [slide.pairing(parameters) for slide in compress(slides, is_held)]
        after += [slide.pairing(taught) for slide in compress(slides, is_held)]
    old, new = (Validation.of(side, before, MethodName.DEFAULT, "", None) for side in (before, after))
    loses_percent = (new.percent_error or 0) > (old.percent_error or 0) + _HARM_PERCENT
    return loses_percent or (new.tumor_error or 0) > (old.tumor_error or 0) + _HARM_SHARE


def notes(slides: Sequence[Measured], start: Parameters, taught: Parameters) -> Iterator[str]:
    if taught == start:
        yield "The labels gave no reason to change anything."
    if refused := [slide for slide in slides if slide.refusal]:
        yield (
            f"Training cannot lift the refusal of {names_text([slide.labelled.name for slide in refused])}, "
            f"so only dots and examples were used there. {refused[0].refusal}"
        )
    if sampled := [slide.labelled.name for slide in slides if slide.is_sampled]:
        yield f"A sample of about {MOST_PEAKS:,} objects stood for each of: {names_text(sampled)}."
    if taught.tumor_weights == start.tumor_weights != with_tumor_weights(slides, taught).tumor_weights:
        yield (
            "The tumour call was left as it was: what the labels taught about it did harm on other images. "
            "Mark both tumour and stroma, on more of them."
        )
    if not dots_teach_stain(slides) and any((slide.labelled.dots.positive >= 0).any() for slide in slides):
        yield f"The dots taught no stain: that takes {MIN_DOTS_ON_A_SIDE} positive and as many negative ones."


def changes(start: Parameters, taught: Parameters) -> Iterator[str]:
    if taught.min_centre != start.min_centre:
        yield f"{'more' if taught.min_centre < start.min_centre else 'fewer'} faint objects are nuclei"
    if taught.stained_limits != start.stained_limits:
        is_looser = sum(taught.stained_limits) < sum(start.stained_limits)
        yield f"brown is {'more' if is_looser else 'less'} readily taken for nuclear stain"
    if taught.tumor_weights != start.tumor_weights:
        yield "the tumour call"
    if taught.grade_limits_od != start.grade_limits_od:
        old, new = (", ".join(map("{:g}".format, each.grade_limits_od)) for each in (start, taught))
        yield f"the grade limits, from {old} to {new}"

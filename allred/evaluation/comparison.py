"""Predicted points against a person's, by image and pooled."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict
from numpy.typing import NDArray

from allred.errors import AllredError, PixelSizeError
from allred.evaluation import figures
from allred.evaluation.figures import ABSENT, GRADED_POSITIVE, POSITIVE, STATE_NAMES, UNLABELLED, Figures
from allred.evaluation.matching import match_points
from allred.regions.areas import Membership, Region
from allred.scoring import Grade
from allred.settings import SAME_NUCLEUS_UM, Marker, MethodName
from allred.tables.labels import UNKNOWN
from allred.tables.point_set import Points

_STATES = len(STATE_NAMES)


@dataclass(frozen=True)
class ImagePoints:
    name: str
    predicted: Points
    truth: Points
    pixel_size_um: float
    regions: Sequence[Region] = ()
    """Where the person marked every nucleus. With none, the whole image."""
    pixel_height_um: float | None = None
    is_declined: bool = False
    """The app gave the image no score, so its points give none here."""


class Kind(StrEnum):
    MISSED = "missed"
    FALSE_DETECTION = "false detection"
    WRONG_STAIN = "wrong stain"
    WRONG_INTENSITY = "wrong intensity"


class Disagreement(NamedTuple):
    """At the person's point, or at the predicted one for a false detection."""

    x_px: float
    y_px: float
    kind: Kind
    truth: str
    predicted: str


class ImageFigures(Figures, frozen=True, kw_only=True):
    image: str
    pixel_size_um: float
    is_declined: bool = False


class Comparison(Struct, frozen=True, kw_only=True):
    format_version: int = 1
    radius_um: float
    tumor_only: bool
    marker: Marker
    notes: tuple[str, ...]
    doubts_frame: bool = False
    """Some image's points pair up no better than by chance."""
    pooled: Figures
    images: tuple[ImageFigures, ...]


class Matched:
    """One image's pairs and unpaired points, each with its true and its predicted state."""

    def __init__(self, image: ImagePoints, radius_um: float, tumor_only: bool) -> None:
        scale_um = np.array([image.pixel_size_um, image.pixel_height_um or image.pixel_size_um])
        for size_um in scale_um:
            check_scale(image.name, size_um, radius_um)
        sides = [inside(points, image.regions) for points in (image.truth, image.predicted)]
        truth, predicted = (side[side.tumor != 0] if tumor_only else side for side in sides)
        self.image, self.truth, self.predicted = image, truth, predicted
        # The radius in pixels, so that whole-pixel distances at the limit are not lost to rounding.
        aspect = scale_um / scale_um[0]
        rows, partners = match_points(truth.xy_px * aspect, predicted.xy_px * aspect, radius_um / scale_um[0])

        true_states, predicted_states = _states(truth), _states(predicted)
        called = np.full(len(truth), ABSENT)
        called[rows] = predicted_states[partners]
        false = np.delete(np.arange(len(predicted)), partners)
        self._xy_px = np.concatenate([truth.xy_px, predicted.xy_px[false]])
        self._true = np.concatenate([true_states, np.full(len(false), ABSENT)])
        self._called = np.concatenate([called, predicted_states[false]])

        pairs = self._true * _STATES + self._called
        self.tally = np.bincount(pairs, minlength=_STATES**2).reshape(_STATES, _STATES)
        self.tumor_states = np.array(
            [np.bincount(_states(side)[side.tumor != 0], minlength=_STATES) for side in (truth, predicted)]
        )
        self.tumor_states[1] *= not image.is_declined

    def disagreements(self) -> list[Disagreement]:
        """From the top of the image down."""
        kinds = [[_kind(true, called) for called in range(_STATES)] for true in range(_STATES)]
        rows = np.flatnonzero(np.array(kinds, object).astype(bool)[self._true, self._called])
        rows = rows[np.lexsort(self._xy_px[rows].T)]
        columns = self._xy_px[rows].tolist(), self._true[rows].tolist(), self._called[rows].tolist()
        return [
            Disagreement(x_px, y_px, kinds[true][called], STATE_NAMES[true], STATE_NAMES[called])
            for (x_px, y_px), true, called in zip(*columns, strict=True)
        ]


def compare(
    images: Sequence[ImagePoints],
    radius_um: float = SAME_NUCLEUS_UM,
    tumor_only: bool | None = None,
    marker: Marker = Marker.ER,
    method: MethodName = MethodName.DEFAULT,
) -> tuple[Comparison, list[Matched]]:
    """The figures, and each image's pairing, whose `disagreements()` are the points to step through.

    With `tumor_only` None, only tumour nuclei compete if the truth has stain labels or marks only tumour.
    """
    tumor_only, reason = _who_competes(images, tumor_only)
    matched = [Matched(image, radius_um, tumor_only) for image in images]
    if not any(len(own.truth) for own in matched):
        raise AllredError(
            f"The truth has no {'tumour nuclei' if tumor_only else 'points'} inside the compared area. "
            "Check that the points and the regions belong to the same image."
        )
    pooled_tally = np.sum([own.tally for own in matched], axis=0)
    by_side = pooled_tally.sum(axis=1), pooled_tally.sum(axis=0)
    has_stain = all(side[:UNLABELLED].any() for side in by_side)
    has_intensity = has_stain and all(s[GRADED_POSITIVE].any() or not s[POSITIVE] for s in by_side)
    # The noise floor stands for one method's errors, not a person's. This method has the same mean, no floor.
    truth_method = MethodName.SARIKOC2013 if method is MethodName.DEFAULT else method

    def figures_of(tally: figures.Tally, tumor_states: NDArray[np.int64]) -> Figures:
        true = figures.score(tumor_states[0], marker, truth_method)
        predicted = figures.score(tumor_states[1], marker, method)
        return Figures(
            detection=figures.detection(tally),
            stain=figures.stain(tally) if has_stain else None,
            intensity=figures.intensity(tally) if has_intensity else None,
            truth_score=true,
            predicted_score=predicted,
            percent_error=predicted.percent_positive - true.percent_positive if predicted and true else None,
        )

    by_image = tuple(
        ImageFigures(
            **asdict(figures_of(own.tally, own.tumor_states)),
            image=own.image.name,
            pixel_size_um=own.image.pixel_size_um,
            is_declined=own.image.is_declined,
        )
        for own in matched
    )
    scored = [own for own in matched if not own.image.is_declined] or matched
    comparison = Comparison(
        radius_um=radius_um,
        tumor_only=tumor_only,
        marker=marker,
        notes=(reason, *_notes(matched, by_side[0])),
        pooled=figures_of(pooled_tally, np.sum([own.tumor_states for own in scored], axis=0)),
        images=by_image,
    )
    return comparison, matched


def check_scale(image: str, pixel_size_um: float, radius_um: float) -> None:
    if not 0 < pixel_size_um < math.inf:
        raise PixelSizeError(f"{pixel_size_um} µm is not a possible pixel size for {image}.")
    if not 0 < radius_um < math.inf:
        raise AllredError(f"A radius of {radius_um} µm matches nothing. Use about half a nucleus, such as 3.")


def inside(points: Points, regions: Sequence[Region]) -> Points:
    return points[Membership(regions, points.x_px, points.y_px).scored] if regions else points


def _who_competes(images: Sequence[ImagePoints], tumor_only: bool | None) -> tuple[bool, str]:
    if tumor_only is not None:
        reason = "as asked"
    elif any((image.truth.positive != UNKNOWN).any() for image in images):
        tumor_only, reason = True, "because the truth has stain labels, which are given to tumour nuclei"
    elif all((image.truth.tumor == 1).all() for image in images):
        tumor_only, reason = True, "because the truth marks no others"
    else:
        tumor_only, reason = False, "because the truth has no stain labels and is not all tumour"
    return tumor_only, f"{'Only tumour nuclei' if tumor_only else 'All nuclei'} are compared, {reason}."


def _states(points: Points) -> NDArray[np.int64]:
    ungraded = np.where(points.positive == 1, POSITIVE, UNLABELLED)
    return np.where(points.grade == UNKNOWN, ungraded, points.grade)


def _kind(true: int, called: int) -> Kind | None:
    if ABSENT in (true, called):
        return Kind.MISSED if called == ABSENT else Kind.FALSE_DETECTION
    if true == called or UNLABELLED in (true, called):
        return None
    if Grade.N in (true, called):
        return Kind.WRONG_STAIN
    return None if POSITIVE in (true, called) else Kind.WRONG_INTENSITY


def _notes(matched: Sequence[Matched], true_states: NDArray[np.int64]) -> Iterator[str]:
    if true_states[UNLABELLED] and true_states[:UNLABELLED].any():
        yield f"{true_states[UNLABELLED]} true points have no stain label and count for detection only."
    if true_states[POSITIVE]:
        yield f"{true_states[POSITIVE]} positive true points have no intensity, which an Allred score needs."
    if partly := [own.image.name for own in matched if not own.image.regions and _looks_partly_marked(own)]:
        yield (
            f"Many predicted points lie beyond the truth's in {', '.join(partly)}, and count as false. "
            "If only a part was annotated, give its outline."
        )


def _looks_partly_marked(own: Matched) -> bool:
    if not len(own.truth) or not len(own.predicted):
        return False
    truth, predicted = own.truth.xy_px, own.predicted.xy_px
    return bool(((predicted < truth.min(axis=0)) | (predicted > truth.max(axis=0))).any(axis=1).mean() > 0.3)

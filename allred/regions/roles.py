"""What the class of an outline means for the score. An unknown class is refused, not guessed at."""

import re
from collections.abc import Sequence

import shapely
from shapely.geometry.base import BaseGeometry

from allred.regions.areas import Role
from allred.regions.outlines import Outline, RegionFileError

_TUMOR = (
    "tumor, tumour, invasive, invasive tumor, invasive tumour, invasive carcinoma, invasive cancer, "
    "invasive ductal carcinoma, invasive lobular carcinoma, carcinoma, cancer, idc, ilc, metastasis, "
    "tumor area, tumour area, tumor region, tumour region, include"
)
_UNSPECIFIED = "region, roi, annotation, unclassified, none"
_CONTROL = "control, internal control, external control, positive control, on slide control, normal control"
# Normal glands are a control only when someone says so; a negative control is no check of the stain.
_LEFT_OUT = (
    "ignore, exclude, excluded, stroma, immune cells, lymphocytes, necrosis, dcis, lcis, in situ, "
    "carcinoma in situ, normal, benign, non tumor, non tumour, fat, artefact, artifact, fold, background, "
    "other, negative control"
)
_ROLES = {
    phrase: role
    for phrases, role in [
        (_TUMOR, Role.INCLUDE),
        (_UNSPECIFIED, Role.INCLUDE),
        (_CONTROL, Role.CONTROL),
        (_LEFT_OUT, Role.EXCLUDE),
        ("tumor example, tumour example", Role.TUMOR_EXAMPLE),
        ("stroma example", Role.STROMA_EXAMPLE),
    ]
    for phrase in phrases.split(", ")
}
_NOT_TUMOR = re.compile(rf"\b({f'{_CONTROL}, {_LEFT_OUT}'.replace(', ', '|')})s?\b")
_ENCLOSED_SHARE = 0.9


def role_of(outline: Outline) -> Role:
    """By its class or, where it has none, by its name."""
    if not _has_class(outline):
        name = _words(outline.name)
        if name not in _ROLES and _NOT_TUMOR.search(name):
            raise _unclear(f"an outline named {outline.name!r} with no class")
        return _ROLES.get(name, Role.INCLUDE)

    # QuPath derives classes such as "Tumor: Positive", and marks those to ignore with a star.
    base, *derived = map(role_named, outline.class_name.split(":"))
    if outline.class_name.endswith("*"):
        base = base or Role.EXCLUDE
    if base is None:
        raise _unclear(f"the class {outline.class_name!r}")
    return next((role for role in derived if role in (Role.EXCLUDE, Role.CONTROL)), base)


def role_named(class_name: str) -> Role | None:
    return _ROLES.get(_words(class_name))


def check_roles_are_clear(areas: Sequence[tuple[Outline, BaseGeometry]]) -> None:
    """An outline with no class around one classed as tumour may be the tissue's, not more tumour."""
    included = [(outline, area) for outline, area in areas if role_of(outline) is Role.INCLUDE]
    tumors = shapely.STRtree([area for outline, area in included if _has_class(outline)])
    for outline, area in included:
        if not _has_class(outline):
            near = tumors.geometries[tumors.query(area)]
            if (shapely.area(shapely.intersection(near, area)) >= _ENCLOSED_SHARE * shapely.area(near)).any():
                raise RegionFileError(
                    f"has an outline, {outline.title!r}, around another that is classed as tumour. "
                    "Class it as Tumor too if all of it is to be scored; otherwise delete it."
                )


def _has_class(outline: Outline) -> bool:
    return bool(outline.class_name) and _words(outline.class_name) not in _UNSPECIFIED.split(", ")


def _words(text: str) -> str:
    """Without case, numbers or punctuation, so that "Tumor_2" is "tumor"."""
    return " ".join(re.findall(r"[^\W\d_]+", text.lower()))


def _unclear(what: str) -> RegionFileError:
    return RegionFileError(
        f"has {what}, and it is not clear whether that is to be scored. "
        "Class such outlines as Tumor, Ignore* or Control, or delete them."
    )

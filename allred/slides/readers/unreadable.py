"""Files that cannot be read, or are too large to be."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from allred.errors import AllredError

MAX_SIDE_PX = 1_000_000
MAX_SLIDE_PIXELS = 100_000_000_000
MAX_WHOLE_PIXELS = 150_000_000
"""Of whatever has to be decoded in one piece: a picture, or one strip or tile of a TIFF."""

SAVE_AS_TILES = "Save it as a tiled TIFF or OME-TIFF."

# A JPEG decoder says the same of any stray byte that looks like a marker.
_UNSUPPORTED = re.compile("unsupported(?! marker)|not supported|not implemented", re.IGNORECASE)


def damaged(name: str, cause: object) -> AllredError:
    return AllredError(
        f"{name} is damaged or incomplete ({str(cause).rstrip('.')}). Copy or export it again."
    )


def unsupported(name: str, cause: object) -> AllredError:
    return AllredError(
        f"{name} is in an unsupported format ({str(cause).rstrip('.')}). Convert it to an RGB OME-TIFF, with "
        "the scanner's software, QuPath's image export or Bio-Formats' bfconvert."
    )


@contextmanager
def needing_extra(name: str, kind: str, extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise AllredError(
            f"{name} is {kind}, which is unsupported until allred is installed with its extra `{extra}`. "
            f"Run pip install '.[{extra}]' in allred's folder, or convert the slide to OME-TIFF."
        ) from error


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Decoders meet a broken file with nearly every kind of exception, so all of them are translated."""
    try:
        yield
    except (AllredError, MemoryError):
        raise
    except PermissionError as error:
        raise AllredError(f"{name} may not be read by this user. Check its permissions.") from error
    except Exception as error:
        is_sound = isinstance(error, NotImplementedError) or _UNSUPPORTED.search(str(error))
        raise (unsupported if is_sound else damaged)(name, error) from error


def check_slide_size(name: str, width_px: int, height_px: int) -> None:
    if min(width_px, height_px) < 1:
        raise damaged(name, "it has no pixels")
    if max(width_px, height_px) > MAX_SIDE_PX or width_px * height_px > MAX_SLIDE_PIXELS:
        raise AllredError(
            f"{name} is {width_px:,} x {height_px:,} px, past the limit of {MAX_SIDE_PX:,} px a side and "
            f"{MAX_SLIDE_PIXELS // 10**9} gigapixels. Export the part that holds the tumour."
        )


def too_large_in_one_piece(name: str) -> AllredError:
    limit = MAX_WHOLE_PIXELS // 10**6
    return AllredError(
        f"{name} stores more than the limit of {limit} megapixels in one piece. {SAVE_AS_TILES}"
    )


def several_images(name: str, count: int) -> AllredError:
    return AllredError(f"{name} holds {count} separate images. Export the one to score as a file of its own.")


def not_brightfield(name: str, evidence: str) -> AllredError:
    return AllredError(
        f"{name} has {evidence}, so it is not a brightfield colour image. "
        "Give the RGB scan of the slide stained with DAB."
    )

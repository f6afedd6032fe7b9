"""Links from a finished report to Cytomine's viewer, which can be centred only on an annotation."""

from collections.abc import Sequence

import orjson

Anchor = tuple[tuple[float, float, float, float], int]
"""An annotation's left, top, right and bottom in full-resolution pixels from the top left, and its id."""

_SLOT = '<script type="application/json" id="links">{}</script>'


def with_viewer_links(page: str, image_url: str, anchors: Sequence[Anchor] = ()) -> str:
    """Each place then links to the annotation that fits it most closely or, with none, to the image."""
    links = {"image": image_url, "anchors": [[*bounds_px, number] for bounds_px, number in anchors]}
    return page.replace(_SLOT.format("null"), _SLOT.format(script_json(links)), 1)


def script_json(content: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY).replace(b"<", b"\\u003c").decode()

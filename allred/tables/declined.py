"""The refusal that a declined result leaves in its cell tables."""

import re
from contextlib import suppress

from allred.errors import AllredError
from allred.tables.table import naming, parse_table

DECLINED = "declined"
"""The column, and the key in GeoJSON, by which the nuclei of a declined result say so wherever they go."""

_IN_JSON = re.compile(rf'"{DECLINED}"\s*:\s*"([^"]*)"')
_MOST_CODES = 10


def refusal_codes(text: str) -> list[str]:
    """Of a table or of GeoJSON; none if it does not say that it was declined."""
    if DECLINED not in text.casefold():
        return []
    values = _IN_JSON.findall(text)
    with suppress(AllredError):  # no column has that name
        values = values or parse_table(text, "", naming(["x"], [DECLINED]), "").optional_text(DECLINED)
    codes = re.findall(r"[a-z][a-z0-9_]{5,39}", " ".join(dict.fromkeys(values)).casefold())
    return list(dict.fromkeys(codes))[:_MOST_CODES]

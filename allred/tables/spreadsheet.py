"""Users' text in a table that a spreadsheet will open."""

import re

# A leading apostrophe is guarded too, so that the guard can always be told from the text.
_NEEDS_GUARD = re.compile(r"[\t\r\n']|\s*[=+\-@]")


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _NEEDS_GUARD.match(text) else text


def plain_text(cell: str) -> str:
    """The inverse of `spreadsheet_text`. A cell whose guard a spreadsheet has dropped is left as it is."""
    return cell[1:] if cell.startswith("'") and _NEEDS_GUARD.match(cell, 1) else cell

"""Names of cores: a letter for the row and a number for the column."""

import re

_NAME = re.compile(r"([a-z]{1,2})[\s_.:/-]*(\d{1,3})|(\d{1,3})[\s_.:/-]*([a-z]{1,2})", re.IGNORECASE)


def core_name(text: str) -> str | None:
    """`a-01` and `1A` are A1."""
    match = _NAME.fullmatch(text.strip())
    return match and f"{(match[1] or match[4]).upper()}{int(match[2] or match[3])}"


def name_at(row: int, column: int) -> str:
    return f"{_letters(row)}{column + 1}"


def place_of(name: str) -> tuple[int, int]:
    """The inverse of `name_at`."""
    letters = name.rstrip("0123456789")
    row = sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
    return row - 1, int(name[len(letters) :]) - 1


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key by which A2 comes before A10."""
    return [(len(digits), digits + rest) for digits, rest in re.findall(r"0*(\d*)(\D*)", text.casefold())]


def _letters(row: int) -> str:
    return (_letters(row // 26 - 1) if row >= 26 else "") + chr(ord("A") + row % 26)

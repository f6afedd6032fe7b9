"""The manual keeps up with the product."""

import re
from pathlib import Path

import pytest

from allred.flags import Code

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_every_flag_is_explained():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / "flags.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(rows))) == set(Code)


def test_every_flag_is_raised_by_its_code():
    sources = {path: path.read_text() for path in (ROOT / "allred").rglob("*.py")}
    assert not [path for path, text in sources.items() if re.search(r'Flag\(\s*f?"', text)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"

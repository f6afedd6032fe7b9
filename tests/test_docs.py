"""The manual keeps up with the product."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_every_flag_is_explained():
    source = "".join(path.read_text() for path in (ROOT / "allred").rglob("*.py"))
    codes = set(re.findall(r'(?:Flag|_refusal)\(\s*"(\w+)"', source))
    assert len(codes) > 40
    assert codes <= set(re.findall(r"`(\w+)`", (ROOT / "docs" / "flags.md").read_text()))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"

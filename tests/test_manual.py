"""The manual's links lead somewhere, and it has a page for each built-in fix."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))


def local_links(page):
    """Each as the file and the heading's anchor, which may be empty."""
    for link in re.findall(r"\]\((?!https://)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_file_and_its_heading(page):
    for target, anchor in local_links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_links_every_page_and_every_fix():
    fixes = {patch.parent.name for patch in ROOT.glob("patches/*/*/*.patch")}
    wanted = {*PAGES[1:], *(ROOT / f"docs/fixes/{fix}.md" for fix in fixes)}
    assert fixes
    assert {page.resolve() for page in wanted} <= {target for target, _ in local_links(PAGES[0])}

"""Every relative link of the manual leads to a file, and every anchor to a heading."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them: lower case, without punctuation, and with hyphens for spaces."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]


def resolves(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert [link for link in links(page) if not resolves(link, page)] == []


def test_missing_files_and_headings_are_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "## Start-up (`start`)\n```sh\n# comment\n```\n"
        "[a](#start-up-start) [b](page.md) [c](#comment) [d](page.md#gone) [e](gone.md)"
    )
    broken = [link for link in links(page) if not resolves(link, page)]
    assert broken == ["#comment", "page.md#gone", "gone.md"]


def test_readme_leads_to_every_page():
    linked = {ROOT / link for link in links(ROOT / "README.md")}
    assert [page.name for page in PAGES[1:] if page not in linked] == []

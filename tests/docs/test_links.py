"""Every relative link of the manual leads to a file, and every anchor to a heading."""

import re

import pytest

from tests.docs.pages import GUIDES, ROOT, prose

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def anchors(page):
    """As GitHub makes them: lower case, without punctuation, and with hyphens for spaces."""
    headings = re.findall(r"^#+ (.+)$", prose(page.read_text()), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\(([^)]+)\)", prose(page.read_text()))
    return [link for link in found if "://" not in link]


def resolves(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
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


def not_linked(pages, source):
    linked = {source.parent / link for link in links(source)}
    return [page.name for page in pages if page != source and page not in linked]


def test_readme_leads_to_every_guide():
    assert not_linked(GUIDES, ROOT / "README.md") == []


def test_index_leads_to_every_page_of_the_site():
    assert not_linked(ROOT.glob("docs/**/*.md"), ROOT / "docs/index.md") == []


def test_source_mentions_only_pages_that_exist():
    folders = ["repertory", "actor", "learner", "replay", "proto", "k8s", "benchmarks"]
    kinds = (".py", ".proto", ".yaml", ".yml", ".json")
    files = [path for name in folders for path in (ROOT / name).rglob("*") if path.suffix in kinds]
    files += [*ROOT.glob("examples/*.py"), ROOT / "Dockerfile", ROOT / "Makefile"]
    files += [ROOT / "compose.yaml"]
    mentions = [
        (str(path.relative_to(ROOT)), page)
        for path in files
        for page in re.findall(r"docs/[\w/-]+\.md", path.read_text())
    ]
    assert mentions
    assert [(name, page) for name, page in mentions if not (ROOT / page).exists()] == []

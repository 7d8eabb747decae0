"""An MkDocs hook that makes a page of each file and folder outside docs/ to which the manual links.

Links are written as GitHub reads them. On the site, those that leave docs/ lead under repository/.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
_IN_THE_NAVIGATION = (ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md")
_NOT_SOURCE = ("__pycache__", "node_modules")
# Code is matched first, so that nothing in it is taken for a link.
_CODE_OR_LINK = re.compile(r"```.*?```|`[^`\n]*`|\]\((?P<path>[^)#:\s]+)(?=[)#])", re.DOTALL)
_UNSEARCHED = "---\nsearch:\n  exclude: true\n---\n"

_origins: dict[str, Path] = {}
"""For each page that was made here, the file or folder that it shows."""


def on_files(files: Files, config: MkDocsConfig) -> None:
    _origins.clear()
    waiting = list(_IN_THE_NAVIGATION)
    for page in files.documentation_pages():
        waiting += _targets(page.content_string, DOCS / page.src_uri)
    while waiting:
        path = waiting.pop()
        if _is_in_the_manual(path) or not path.exists() or _address(path) in _origins:
            continue
        content = _content(path)
        _origins[_address(path)] = path
        files.append(File.generated(config, _address(path), content=content))
        waiting += _targets(content, path)


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    address = page.file.src_uri
    origin = _origins.get(address, DOCS / address)

    def redirected(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        target = _address(_target(match["path"], origin))
        return "](" + os.path.relpath(target, Path(address).parent)

    return _CODE_OR_LINK.sub(redirected, markdown)


def _targets(markdown: str, origin: Path) -> list[Path]:
    return [_target(link, origin) for link in _CODE_OR_LINK.findall(markdown) if link]


def _target(link: str, origin: Path) -> Path:
    folder = origin if origin.is_dir() else origin.parent
    return (folder / link).resolve()


def _is_in_the_manual(path: Path) -> bool:
    """A folder is not, since it needs a page that lists its files."""
    return path.is_relative_to(DOCS) and not path.is_dir()


def _address(path: Path) -> str:
    """Where a file or folder of the repository is on the site, before Markdown becomes HTML."""
    if _is_in_the_manual(path):
        return path.relative_to(DOCS).as_posix()
    name = path.relative_to(ROOT).as_posix().removesuffix(".md")
    return f"repository/{name}.md".replace("/.", "/dot-")  # Web servers hide names with a dot.


def _content(path: Path) -> str:
    if path.suffix == ".md":
        return path.read_text(encoding="utf-8")
    title = f"{_UNSEARCHED}# `{path.relative_to(ROOT)}`\n\n"
    if path.is_dir():
        names = sorted(child.name for child in path.iterdir() if child.name not in _NOT_SOURCE)
        return title + "".join(f"- [`{name}`]({name})\n" for name in names if name[0] != ".")
    language = path.suffix.removeprefix(".") or "text"
    return f"{title}````{language}\n{path.read_text(encoding='utf-8')}\n````\n"

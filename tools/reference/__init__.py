"""Writes the generated pages of docs/reference/ from the code. `make reference` runs it."""

from tools.reference import algorithms, commands, keys, metrics, python
from tools.reference.source import ROOT

FOLDER = ROOT / "docs/reference"
PAGES = {
    "keys.md": keys.page,
    "algorithms.md": algorithms.page,
    "commands.md": commands.page,
    "python.md": python.page,
    "metrics.md": metrics.page,
}

"""The table of packages in docs/architecture.md is the one that import-linter enforces."""

import tomllib

from tests.docs.pages import ROOT, code_spans, read, section, table_rows


def test_table_has_the_enforced_layers_in_their_order():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    contracts = settings["tool"]["importlinter"]["contracts"]
    (contract,) = [each for each in contracts if each.get("containers") == ["repertory"]]
    layers = [layer for layer in contract["layers"] if layer != "__main__"]
    enforced = [set(layer.split(" | ")) for layer in layers]

    code = section(read("architecture.md"), "Code")
    _, *rows = table_rows(code[code.index("| Packages") :])
    assert [set(code_spans(packages)) for packages, _ in rows] == enforced

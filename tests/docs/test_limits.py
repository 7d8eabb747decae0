"""The hand-written reference gives the limits and names that the code has."""

import pkgutil

import pytest

from repertory.logs.selection import USUAL_NAMES
from tests.docs.pages import code_spans, read, section, table_rows

MIB = 2**20

# A constant, the unit that the page gives it in, and the page's words around it.
LIMITS = [
    ("repertory.config.files:_MAX_BYTES", MIB, "| A file | {} MiB"),
    ("repertory.config.bounds:MAX_VALUES", 1, "| Values | {}."),
    ("repertory.config.bounds:_MAX_CHARACTERS", 1, "may have {} characters"),
    ("repertory.config.bounds:MAX_DEPTH", 1, "| Nesting | {} levels"),
    ("repertory.config.bounds:MAX_DIGITS", 1, "| A number | {} digits"),
    ("repertory.experiments.sweeps.grid:MAX_RUNS", 1, "grid sweep | {} |"),
    ("repertory.planning.dry_run:_MAX_CHOICES", 1, "MultiDiscrete | {} in all"),
    ("repertory.planning.dry_run:_MAX_POLICY_BYTES", MIB, "| A policy | {} MiB"),
    ("repertory.experience.layout:_MAX_FIELDS", 1, "| A row | {} fields"),
    ("repertory.experience.layout:_MAX_AXES", 1, "up to {} axes"),
    ("repertory.experience.layout:MAX_PAYLOAD_BYTES", MIB, "a fetch | {} MiB"),
    ("repertory.experience.layout:_MAX_WINDOWS", 1, "and {} windows"),
    ("repertory.experience.layout:MAX_TABLE_BYTES", 2**40, "| A full table | {} TiB"),
    ("repertory_replay.run:_MAX_SLOTS", 1, "| Slots | {} for each shard"),
    ("repertory.envs.outputs.infos:MAX_TOTALS", 1, "`info` | {}, from dicts"),
    ("repertory.envs.outputs.infos:_MAX_DEPTH", 1, "up to {} deep"),
    ("repertory.envs.outputs.infos:MAX_NAME", 1, "such a mean | {} characters"),
    ("repertory.system.user_code:_MAX_TRACEBACK", 1, "| A traceback | {} characters"),
    ("repertory.runs.weights_json:_MAX_BYTES", 2**30, "`warm_start` | {} GiB"),
    ("repertory.runs.folder:_MAX_KEPT_BYTES", 10**6, "a file of up to {} MB"),
    ("repertory.runs.listing:_MAX_LINE", 1, "under {} characters"),
    ("repertory.experiments.plots.figure:_MAX_AGENTS", 1, "| A plot | {} agents"),
    ("repertory.experiments.plots.figure:_MAX_DIAGNOSTICS", 1, ", {} diagnostics"),
    ("repertory.experiments.plots.figure:_MAX_LAYERS", 1, ", {} layers"),
    ("repertory.experiments.plots.tiles:MAX_TILES", 1, "| A report | {} learning curves"),
    ("repertory.cli.report.chapters:MAX_DRAWN", 1, "the best {} groups"),
    ("repertory.rendering.video:_MAX_GIF_FPS", 1, "| A GIF | {} frames"),
    ("repertory.deploy.k8s.run:MAX_NAME_LENGTH", 1, "`--name` takes up to {} "),
]
GRPC_LIMITS = [
    ("repertory_actor.outside.service:MAX_BYTES", MIB, "| A message | {} MiB"),
    ("repertory_actor.outside.service:MAX_CALLS", 1, "| Calls at once | {} |"),
    ("repertory_replay.serve:MAX_CALLS", 1, "| {} |\n| In a request"),
    ("repertory_actor.outside.call:MAX_STEPS", 1, "| In a request | {} steps"),
    ("repertory_replay.client_tables:_MAX_WINDOWS", 1, "| {} windows in a `Sample`"),
    ("repertory_actor.outside.batcher:MAX_COPIES", 1, "| {} copies"),
    ("repertory_actor.outside.batcher:MAX_COPIES_BYTES", 2**30, "as fit in {} GiB"),
    ("repertory_replay.commands:_MAX_UNANSWERED", 1, "| {} unanswered requests"),
    ("repertory_replay.server:_MAX_UNSENT_RECEIPTS", 1, "ends at {} unread receipts"),
]


@pytest.mark.parametrize(("page", "limits"), [("limits.md", LIMITS), ("grpc.md", GRPC_LIMITS)])
def test_page_gives_the_limits_of_the_code(page, limits):
    phrases = [
        words.format(f"{pkgutil.resolve_name(constant) / unit:,.10g}")
        for constant, unit, words in limits
    ]
    text = read(f"reference/{page}")
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_page_gives_the_names_by_which_the_parts_of_a_log_are_found():
    _, *rows = table_rows(section(read("reference/formats.md"), "Logs"))
    listed = [tuple(code_spans(names)) for _, names, _ in rows]
    assert sorted(listed) == sorted(USUAL_NAMES.values())

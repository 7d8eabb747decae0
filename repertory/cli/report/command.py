"""The command `repertory report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from repertory.cli.display import output_to_stderr, say, warn
from repertory.cli.plot import runs_in
from repertory.errors import InputError
from repertory.runs.fetching import checkpoint_files
from repertory.service import options
from repertory.system.files import users_path, write_atomically
from repertory.system.outputs import REPORT, require_output
from repertory.system.text import one_line


def report(
    paths: options.Folders,
    out: Annotated[Path, Option(metavar="FILE", help="An .html file.")] = Path("report.html"),
    episodes: Annotated[
        int | None,
        Option(
            min=0,
            max=10**6,
            metavar="N",
            help="Per run and scenario. 0 plays none, and shows the recorded scores. "
            "Default: 100, or as many as the run's final score had if those were under 30.",
        ),
    ] = None,
    checkpoint: options.Checkpoint = None,
    controller: options.Controller = None,
    assignments: options.EnvAssignments = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Write one HTML page that says whether the policy beats the controller, and keeps its limits.

    The policy and the controller play the episodes that `evaluate` plays, and every scenario. Runs
    that differ only in their seeds are judged together, and other runs are ranked. The page also
    has learning curves, one episode over time, warnings, settings and versions, and needs no
    network.

    A run that cannot be played here is shown with the score that it recorded. So is one with
    env.single_instance, which may drive a real machine, unless --episodes is given.
    """
    keys = options.draft(None, assignments, controller=controller)
    if episodes == 0 and (checkpoint or keys.values):
        raise InputError(
            "--episodes 0 shows the recorded scores, which --checkpoint, --controller and --set "
            "cannot change. Remove those, or play some episodes."
        )
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out {out}: a report's name must end in .html.")
    require_output(out, REPORT, "--out")
    place = out.absolute()  # The user's code may change the working directory.

    # These load torch and matplotlib, which the other commands do without.
    from repertory.cli.report.chapters import tasks_of
    from repertory.cli.report.findings import Request, findings_of
    from repertory.cli.report.page import page

    unread: list[str] = []
    files = ("*.jsonl", *checkpoint_files(checkpoint))
    with runs_in(paths, *files, unread=unread) as found:
        with output_to_stderr():
            findings = findings_of(found, Request(episodes, checkpoint, keys, trust_code), warn)
        tasks = tasks_of(findings)
        text = page(tasks, unread, keys)
    with users_path(place, "--out"):
        write_atomically(place, text.encode())
    for chapter in (chapter for task in tasks for chapter in task.chapters):
        say(one_line(f"{chapter.title}: {chapter.board.verdict.headline}."))
    say(f"Wrote {out}")

"""The command `repertory compare`."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Option

from repertory.cli.display import (
    counting,
    output_to_stderr,
    percent,
    say,
    score,
    warn,
    with_interval,
)
from repertory.cli.plot import runs_in
from repertory.cli.tables import table
from repertory.config.draft import Draft
from repertory.config.measures import (
    AGAINST_CONTROLLER,
    CONTROLLER,
    CORRECTED_SHARE,
    RETURN,
    SUCCESS_RATE,
    by_measure,
)
from repertory.config.schema import EvaluationConfig
from repertory.errors import InputError, RepertoryError
from repertory.evaluation.comparison import Scored, ranked
from repertory.runs.fetching import checkpoint_files
from repertory.runs.groups import described, differing_keys
from repertory.runs.listing import StoredRun, state_of
from repertory.service import options

_GAP = "difference"
_VERDICTS = {True: "within noise", False: "worse", None: "too few seeds to tell"}


def compare(
    paths: options.Folders,
    episodes: Annotated[int, Option(min=1, max=10**6, metavar="N", help="Per run.")] = 100,
    checkpoint: Annotated[str, Option(metavar="NAME", help="latest, best or step-N.")] = "latest",
    by: Annotated[
        str | None,
        Option(metavar="MEASURE", help="Such as info_sum/KEY. Default: the runs' own."),
    ] = None,
    minimize: Annotated[bool, Option("--minimize", help="With --by: less is better.")] = False,
    controller: options.Controller = None,
    assignments: options.EnvAssignments = None,
    scenario: options.Scenario = None,
    as_json: options.Json = False,
    trust_code: options.TrustCode = False,
) -> None:
    """Score runs on fresh episodes, and rank the groups that differ only in their seeds.

    A group is `within noise` if Welch's test at 5% cannot tell it from the best group of the same
    environment. A group that fails more often, or breaks a limit, ranks lower whatever its mean.

    A run's controller, or the one that --controller names, plays the same episodes.
    """
    from repertory.trained.evaluating import as_asked  # Loads torch.
    from repertory.trained.stored import play_stored
    from repertory.trained.task import stored_task

    keys = options.draft(None, assignments, controller=controller)
    with runs_in(paths, *checkpoint_files(checkpoint)) as found:
        order = _order(found, by, minimize)
        scored, problems = list[Scored](), list[str]()
        with output_to_stderr(), counting(len(found) * episodes) as on_step:
            for number, run in enumerate(found):
                on_step(number * episodes)
                try:
                    config = stored_task(run.folder, run.folder.path, trust_code)
                    config = as_asked(config, scenario, keys)
                    played = play_stored(run.folder, checkpoint, episodes, config, keys)
                    scored.append((run, played.result))
                    problems += (f"{run.folder.location}: {note}" for note in played.notes)
                    if (status := state_of(run).status) != "finished":
                        problems.append(f"{run.folder.location} is {status}, and counts as it is.")
                except RepertoryError as error:
                    problems.append(f"{run.folder.location} is left out: {error}")
        if not scored:
            raise InputError("\n".join(problems))
        groups = ranked(scored, order)
    for problem in problems:
        warn(problem)
    if as_json:
        say(json.dumps([row for _, row in groups], default=str))
        return
    say("\n".join(_lines(groups, order.measure)))
    means = f"Means over {episodes:,} episodes of each {checkpoint} checkpoint."
    is_by_episode = any(row["runs"] == 1 and AGAINST_CONTROLLER in row for _, row in groups)
    exception = ", or for a single run's difference over episodes" if is_by_episode else ""
    say(f"{means} +/- is 95%, over seeds{exception}.")


def _order(runs: Sequence[StoredRun], by: str | None, minimize: bool) -> EvaluationConfig:
    own = {(run.measure, bool(run.config.get("evaluation.minimize"))) for run in runs}
    if by is None:
        by, minimize = own.pop() if len(own) == 1 else (RETURN, False)
    keys = {"measure": by, "minimize": minimize}
    return Draft(origins={"measure": "--by"}).validate(EvaluationConfig, keys)


def _lines(groups: Sequence[tuple[StoredRun, dict[str, Any]]], measure: str) -> list[str]:
    examples, rows = [run for run, _ in groups], []
    keys = differing_keys(examples)
    for run, group in groups:
        row = {"settings": ", ".join(described(run, keys, examples)) or run.algo_name}
        row |= {"runs": group["runs"], RETURN: with_interval(group["mean_return"], group["ci95"])}
        if SUCCESS_RATE in group:
            row[SUCCESS_RATE] = score(group[SUCCESS_RATE])
        row[measure] = with_interval(group["measure"]["mean"], group["measure"]["ci95"])
        row["verdict"] = "best" if group["is_best"] else _VERDICTS[group["within_noise"]]
        if CORRECTED_SHARE in group:
            row["corrected"] = percent(group[CORRECTED_SHARE])
        if group.get("needs_more_help"):
            row["verdict"] = "needs more help"
        if group["fails_more"]:
            row["verdict"] = "fails more often"
        if group["breaks_limits"]:
            row["verdict"] = "breaks a limit"
        if gap := group.get(AGAINST_CONTROLLER, {}).get(measure):
            row[CONTROLLER] = score(by_measure(group[CONTROLLER]).get(measure))
            row[_GAP] = with_interval(gap["mean"], gap["ci95"])
        for kind in ("failed", "cut"):
            if count := group[f"{kind}_episodes"]:
                row[kind] = f"{count:,} of {group['episodes']:,}"
        rows.append(row)
    figures = [measure, CONTROLLER, _GAP, RETURN, SUCCESS_RATE, "corrected", "failed", "cut"]
    headings = dict.fromkeys(["settings", "runs", *figures, "verdict"])
    return table(list(headings), rows, ("settings", "verdict"))

"""The benchmark's groups of rows, in the order of the page."""

from benchmarks.defaults import confirming, control, exploring, further, gym, offline, spare

USUAL = (control, gym, spare, offline, confirming, exploring)
"""Those that are run unless `--rows` chooses."""
GROUPS = (*USUAL, further)


def name_of(group):
    return group.__name__.rpartition(".")[2]


def jobs_of(rows):
    return list(dict.fromkeys(job for row in rows for job in row.jobs))


def chosen_jobs(names=()):
    """Those that have one of these names, or are in a row or a group that has."""
    rows = [row for group in GROUPS for row in group.ROWS]
    named = {job.name: [job] for job in jobs_of(rows)}
    wider = {name_of(group): jobs_of(group.ROWS) for group in GROUPS}
    wider |= {row.name: row.jobs for row in rows}
    named |= wider
    if unknown := set(names) - set(named):
        choices = f"{', '.join(wider)}, or a job such as {rows[0].jobs[0].name}"
        raise SystemExit(f"defaults has no row {unknown.pop()}. Choose from {choices}.")
    names = names or [name_of(group) for group in USUAL]
    return list(dict.fromkeys(job for name in names for job in named[name]))

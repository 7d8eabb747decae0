"""Writes a marked region of docs/benchmarks.md, and its pictures, from the result files alone."""

from collections import Counter, defaultdict

from benchmarks.defaults import pictures
from benchmarks.defaults.groups import GROUPS, jobs_of
from benchmarks.defaults.jobs import Job, figure
from benchmarks.defaults.settings import differences
from benchmarks.defaults.store import ROOT
from benchmarks.rows import VERDICTS, Result

PAGE = ROOT / "docs/benchmarks.md"
START = "<!-- From here on, `python -m benchmarks defaults --draw` writes this page. -->\n"
END = "<!-- From here on, it is written by hand. -->\n"
ROWS = [row for group in GROUPS for row in group.ROWS]


def counted(store, job):
    """Its results, but for any that have other settings than the newest, as two machines' may."""
    results = [result for result in store.read(job) if result["keys"] == job.keys]
    if not results:
        return []
    newest = max(results, key=lambda result: result["finished"])
    return [each for each in results if not differences(each["settings"], newest["settings"])]


def found_in(store):
    return {job: counted(store, job) for job in jobs_of(ROWS)}


def outcome(row, found):
    """A row that lacks a run has no verdict."""
    if not any(found[job] for job in row.jobs):
        return Result("Not run yet")
    lacking = defaultdict(list)
    for job in row.jobs:
        done = {result["seed"] for result in found[job]}
        if seeds := tuple(seed for seed in job.seeds if seed not in done):
            lacking[seeds].append(f"`{job.name}`")
    if not lacking:
        return row.judge(found)
    parts = []
    for seeds, names in lacking.items():
        which = f"{'seeds' if len(seeds) > 1 else 'seed'} {', '.join(map(str, seeds))}"
        parts.append(f"{which} of {'all' if len(names) == len(row.jobs) else ', '.join(names)}")
    return Result(f"Missing: {'; '.join(parts)}")


def targets(found):
    lines = []
    for row in ROWS:
        if row.judge:
            result = outcome(row, found)
            verdict = VERDICTS[result.is_met]
            lines.append((f"`{row.name}`", row.title, result.text, row.target, verdict))
    return table(("Row", "Measure", "Result", "Target", "Met"), lines)


def provenance(found):
    results = [result for each in found.values() for result in each]
    if not results:
        return "There are no result files yet."
    commits = Counter(result["commit"] for result in results)
    of = f"of commit {results[0]['commit']}"
    if len(commits) > 1:
        of = f"**not of one commit**: {', '.join(f'{n} of {name}' for name, n in commits.items())}"
    processors = " and ".join(sorted({result["processor"] for result in results}))
    hours = sum(result["cpu_minutes"] for result in results) / 60
    return f"The {len(results)} results are {of}. They took {hours:.1f} CPU-hours, on {processors}."


def cell(content, found):
    if not isinstance(content, Job):
        return content(found) if callable(content) else content
    shown = {result["seed"]: figure(result["score"]) for result in found[content]}
    return "; ".join(shown.get(seed, "-") for seed in content.seeds)


def table(header, lines):
    lines = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def picture_name(sheet):
    return f"defaults-{sheet.picture}.png"


def panels_with_results(sheet, found):
    panels = sheet.panels if sheet.picture else {}
    return {title: jobs for title, jobs in panels.items() if any(found[job] for job in jobs)}


def sheets_with_results(found):
    return [group.SHEET for group in GROUPS if any(found[job] for job in jobs_of(group.ROWS))]


def sheet_paragraphs(sheet, found):
    yield f"### {sheet.heading}"
    if sheet.note:
        yield sheet.note
    yield table(sheet.header, [[cell(each, found) for each in line] for line in sheet.lines])
    if panels_with_results(sheet, found):
        yield f"![Returns against steps, with a line for each seed]({picture_name(sheet)})"


def region(found):
    paragraphs = [provenance(found), targets(found)]
    for sheet in sheets_with_results(found):
        paragraphs += sheet_paragraphs(sheet, found)
    return "\n" + "\n\n".join(paragraphs) + "\n\n"


def redrawn(text, found):
    """The page's text, with the region that these results give."""
    before, _, rest = text.partition(START)
    _, end, after = rest.partition(END)
    if not end:
        raise SystemExit(f"{PAGE.name} has lost a mark. Put both back:\n{START}{END}")
    return before + START + region(found) + END + after


def draw(found, page=PAGE):
    page.write_text(redrawn(page.read_text(), found))
    for path in page.parent.glob("defaults-*.png"):
        path.unlink()
    for sheet in sheets_with_results(found):
        if panels := panels_with_results(sheet, found):
            pictures.draw(panels, found, page.with_name(picture_name(sheet)))

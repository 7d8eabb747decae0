"""The result files: one for each run that has finished."""

import json
from dataclasses import dataclass
from pathlib import Path

from benchmarks import results

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Store:
    folder: Path = ROOT / "benchmarks/results"
    scratch: Path = results.FOLDER / "defaults"
    """For what is not committed: runs that are under way or have failed, and stale results."""

    def path(self, job, seed):
        return self.folder / f"{job.name}-{seed}.json"

    def read(self, job):
        paths = (self.path(job, seed) for seed in job.seeds)
        return [json.loads(path.read_text()) for path in paths if path.exists()]

    def write(self, job, result):
        """A machine that is lost meanwhile leaves no half of a file."""
        path = self.path(job, result["seed"])
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(_readable(result) + "\n")
        partial.replace(path)

    def set_aside(self, job, seed):
        """It is not deleted, since the settings that it differs from may be only a trial."""
        path, stale = self.path(job, seed), self.scratch / "stale"
        stale.mkdir(parents=True, exist_ok=True)
        path.replace(stale / path.name)


def _readable(value, indent=""):
    """JSON with a line for each entry of a mapping that holds other mappings."""
    if not (isinstance(value, dict) and any(isinstance(each, dict) for each in value.values())):
        return json.dumps(value)
    inner = indent + "  "
    lines = [f"{inner}{json.dumps(key)}: {_readable(each, inner)}" for key, each in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"

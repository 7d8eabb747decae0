"""Follows a run's metrics.jsonl while it grows."""

import json


class UpdateLines:
    """The training lines that follow an update."""

    def __init__(self, run):
        self.so_far = []
        self._path = run / "metrics.jsonl"
        self._seen = self._updates = 0

    def read(self):
        """Returns the new ones. A line that is half written waits for the next call."""
        whole = self._path.read_text().split("\n")[:-1] if self._path.exists() else []
        new = []
        for line in map(json.loads, whole[self._seen :]):
            if line["kind"] == "training" and line["updates"] > self._updates:
                self._updates = line["updates"]
                new.append(line)
        self._seen = len(whole)
        self.so_far += new
        return new

"""Population-based training against its members' first settings, held fixed for the same steps.

A score is the last checkpoint's mean return on fresh episodes. The population's choice is the
member that `repertory sweep` names as its best, without seeing those episodes.
"""

import re
import statistics
import subprocess

from benchmarks.common import BIN, SEEDS, assignments, evaluation, scratch, train_command
from benchmarks.tables import header, listed, row
from repertory.experiments.sweeps.population import first_points, member_seed
from repertory.experiments.sweeps.space import read_space

KEYS = {"env": "LunarLander-v3", "steps": 120_000, "compile": False, "evaluation.every": 10**9}
OVER = ["algo.learning_rate=1e-5..1e-2", "algo.entropy_weight=1e-4..1e-1"]
MEMBERS, ROUNDS, EPISODES = 4, 4, 30


def score(run):
    found = evaluation(run / "checkpoints/latest.safetensors", f"--episodes={EPISODES}")
    return found["mean_return"]


def measure(seed):
    """The scores of the fixed settings, of the population's members, and of the one it chose."""
    with scratch() as folder:
        fixed = []
        for member, point in enumerate(first_points(read_space(OVER), MEMBERS, seed)):
            out = folder / f"fixed-{member}"
            command = train_command(None, out, member_seed(seed, member), KEYS | point)
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            fixed.append(score(out))
        flags = [f"--population={MEMBERS}", f"--rounds={ROUNDS}", f"--seed={seed}"]
        flags += [*assignments(KEYS), *(f"--over={each}" for each in OVER)]
        command = [BIN / "repertory", "sweep", *flags, "--out", folder / "population"]
        chosen = re.search(r"The best is (\S+),", subprocess.check_output(command, text=True))[1]
        members = {run.name: score(run) for run in sorted(folder.glob("population/member=*"))}
        return fixed, list(members.values()), members[chosen]


def run(seeds=SEEDS):
    header("Seed", "Fixed settings", "Their median", "The population", "Its median", "Its choice")
    for seed in seeds:
        fixed, members, chosen = measure(seed)
        pairs = [(listed(x, ".0f", "; "), f"{statistics.median(x):.0f}") for x in (fixed, members)]
        row(seed, *pairs[0], *pairs[1], f"{chosen:.0f}")

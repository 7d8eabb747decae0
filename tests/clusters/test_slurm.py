"""What `repertory slurm` prints, under a real slurmctld."""

import itertools
import re
import time

from tests.clusters.slurm import cluster
from tests.end_to_end.commands import BIN, lines, repertory, summary
from tests.waiting import until

STOP = "import sys, repertory.client as client; client.Replay(sys.argv[1]).stop()"


def test_job_on_two_nodes_outlasts_its_time_limit_and_a_preemption(tmp_path):
    out, flags = tmp_path / "my run", ["--nodes=2", "--cpus=1", "--time=3", "--steps=1e9"]
    keys = ["--set=target_return=null", "--set=compile=false", "--set=checkpoint_seconds=1000"]
    text = repertory("slurm", "cartpole-ppo", *flags, *keys, "--out", out, cwd=tmp_path).stdout

    def trains_on_both_nodes(epoch):
        time.sleep(2)
        shown = slurm(BIN / "repertory", "status", out)
        return re.search(rf"(?s)epoch {epoch}, training.* [1-9][\d,]* updates.*actors +2", shown)

    with cluster(tmp_path) as slurm:
        job = slurm("sbatch", "--parsable", input=text, cwd=tmp_path).strip()
        until(lambda: trains_on_both_nodes(1), ignoring=AssertionError)
        until(lambda: trains_on_both_nodes(2), ignoring=AssertionError, seconds=600)
        slurm(
            "sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true", cwd=tmp_path
        )
        until(lambda: trains_on_both_nodes(3), ignoring=AssertionError, seconds=600)
        slurm(BIN / "python", "-c", STOP, out)
        until(lambda: not slurm("squeue", "-h"))
        assert re.search(r"(?s)Restarts=2.*ExitCode=3:0", slurm("scontrol", "show", "job", job))

    # No checkpoint was due, so each start has gone on from what the signal had saved.
    log = (out / "logs/learner.log").read_text()
    starts = [int(step) for step in re.findall(r"starts at step (\d+)", log)]
    recorded = [line for line in lines(out / "metrics.jsonl") if line["kind"] == "training"]
    ends = [list(its)[-1] for _, its in itertools.groupby(recorded, lambda line: line["epoch"])]
    print(starts, summary(out))
    assert starts == [0, *(line["env_steps"] for line in ends[:2])]
    assert summary(out)["status"] == "stopped"
    assert summary(out)["episodes"] == len(lines(out / "episodes.jsonl"))
    assert summary(out)["best_return"] >= 475

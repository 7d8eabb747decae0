"""The three services, started by hand as on a cluster."""

import json
import os
import shutil
import subprocess
import urllib.parse
import urllib.request

import pytest

from tests.end_to_end.commands import PPO, TD3, flags, get, repertory, status_when, summary
from tests.ports import free_address
from tests.waiting import until


def test_services_train_in_any_order_of_starting_while_actors_join_and_leave(out, start, redis_url):
    address = free_address()
    first = start("repertory-actor", "--replay", address)
    keys = {**TD3, "steps": 10**9}
    learner = start("repertory-learner", *flags("Match", keys), "--replay", address, "--out", out)
    start("repertory-replay", "--redis", redis_url, "--listen", address)
    status_when(address, lambda status: status.progress.updates)

    second = start("repertory-actor", "--replay", address)
    status_when(address, lambda status: [len(actor.slots) for actor in status.actors] == [2, 2])
    assert repertory("status", address).stdout.count("2 of 4 slots") == 2
    first.process.terminate()
    first.finish()
    alone = status_when(address, lambda status: [len(a.slots) for a in status.actors] == [4])
    status_when(address, lambda status: status.progress.env_steps > alone.progress.env_steps + 1000)

    learner.process.terminate()
    learner.finish(130)
    total = summary(out)["env_steps"] + 500
    start(
        "repertory-learner", "--resume", "--out", out, "--steps", total, "--replay", address
    ).finish()
    second.finish()  # It stayed through the interruption, and leaves with the run's end.
    assert summary(out)["best_return"] > 4


def test_prometheus_scrapes_all_three_services(out, start, redis_url, tmp_path):
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        assert not os.environ.get("CI"), "Prometheus is not installed"
        pytest.skip("Prometheus is not installed")
    address, web = free_address(), free_address()
    keys = {**PPO, "steps": 10**9, "evaluation.every": 1000}
    start("repertory-replay", "--redis", redis_url, "--listen", address)
    start("repertory-actor", "--replay", address)
    start("repertory-learner", *flags("Chatty", keys), "--replay", address, "--out", out)
    status = status_when(address, lambda status: status.progress.HasField("evaluation_return"))
    targets = [part.metrics_address for part in (status, status.progress, status.actors[0])]
    for target in targets:
        page = get(f"http://{target}/metrics")
        subprocess.run(["promtool", "check", "metrics"], input=page, check=True)

    job = {
        "job_name": "repertory",
        "scrape_interval": "1s",
        "static_configs": [{"targets": targets}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    start(
        shutil.which("prometheus"),
        "--config.file=prometheus.yml",
        f"--web.listen-address={web}",
        "--storage.tsdb.path=data",
    )

    def answer(query):
        url = f"http://{web}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        return json.loads(get(url))["data"]["result"]

    for query in [
        "rate(repertory_actor_steps_total[1m]) > 0",
        'repertory_actor_time_seconds_total{stage="waiting"} > 0',
        "rate(repertory_replay_inserted_steps_total[1m]) > 0",
        "repertory_replay_table_capacity_rows == 512",
        "repertory_replay_redis_wait_seconds_total > 0",
        "rate(repertory_learner_updates_total[1m]) > 0",
        'repertory_learner_time_seconds_total{stage="waiting"} > 0',
        'repertory_learner_return{kind="evaluation"} > 0',
        'repertory_learner_training{name="value_loss"} > 0',
        'repertory_learner_weight_distance{layer="critic.layers.0",origin="initial"} > 0',
        'repertory_learner_env_info{name="final_info/won"} == 1',
        "repertory_learner_policy_lag_versions_count > 0",
    ]:
        assert until(lambda query=query: answer(query), ignoring=OSError), query

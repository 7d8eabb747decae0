"""The three services, started by hand as on a cluster."""

from prometheus_client.parser import text_string_to_metric_families

from tests.end_to_end.commands import PPO, TD3, flags, get, repertory, status_when, summary
from tests.monitoring.tools import promtool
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


def samples_at(addresses):
    pages = (get(f"http://{address}/metrics").decode() for address in addresses)
    families = (family for page in pages for family in text_string_to_metric_families(page))
    return [sample for family in families for sample in family.samples]


def test_each_service_has_a_valid_page_of_metrics(out, start, redis_url):
    """tests/monitoring has a real Prometheus scrape a run."""
    address = free_address()
    keys = {**PPO, "steps": 10**9, "evaluation.every": 1000, "log_seconds": 0.2}
    start("repertory-replay", "--redis", redis_url, "--listen", address)
    start("repertory-actor", "--replay", address)
    start("repertory-learner", *flags("Chatty", keys), "--replay", address, "--out", out)
    status = status_when(address, lambda status: status.progress.HasField("evaluation_return"))
    targets = [part.metrics_address for part in (status, status.progress, status.actors[0])]

    def value(metric, **labels):
        return sum(
            sample.value
            for sample in samples_at(targets)
            if sample.name == f"repertory_{metric}" and labels.items() <= sample.labels.items()
        )

    for counter in ("actor_steps_total", "replay_inserted_steps_total", "learner_updates_total"):
        first = value(counter)
        until(lambda counter=counter, first=first: value(counter) > first)
    until(lambda: value("actor_time_seconds_total", stage="waiting") > 0)
    until(lambda: value("learner_training", name="value_loss") > 0)
    until(lambda: value("learner_weight_distance", layer="critic.layers.0", origin="initial") > 0)
    until(lambda: value("learner_env_info", name="final_info/won") == 1)
    until(lambda: value("replay_table_capacity_rows") == 512)  # It is refreshed once a second.
    assert value("replay_redis_wait_seconds_total") > 0
    assert value("learner_time_seconds_total", stage="waiting") > 0
    assert value("learner_return", kind="evaluation") > 0
    assert value("learner_policy_lag_versions_count") > 0
    for target in targets:
        promtool("check", "metrics", page=get(f"http://{target}/metrics").decode())

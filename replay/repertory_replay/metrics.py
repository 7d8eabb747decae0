"""The replay service's Prometheus metrics."""

from prometheus_client import Counter, Gauge

from repertory.service.hops import Hop
from repertory.transport.pieces import held_bytes, meters
from repertory.v1 import replay_pb2 as pb
from repertory.v1.pace_pb2 import HopLoad
from repertory_replay.leaders import Leaders

BLOCKS = Counter(
    "repertory_replay_blocks",
    "Blocks `stored`, `duplicate`, `stale`, or `flushed` from a queue as the learner reconnected.",
    ["fate"],
)
BLOCKS_BY_RECEIPT = {
    pb.RECEIPT_STORED: BLOCKS.labels("stored"),
    pb.RECEIPT_DUPLICATE: BLOCKS.labels("duplicate"),
    pb.RECEIPT_STALE: BLOCKS.labels("stale"),
}
STEPS_TAKEN = Counter("repertory_replay_steps_taken", "Steps that actors took, sent yet or not.")
INSERTED_STEPS = Counter("repertory_replay_inserted_steps", "Environment steps stored.")
SAMPLED_ROWS = Counter("repertory_replay_sampled_rows", "Rows sent to the learner to train on.")
REDIS_WAIT = Counter("repertory_replay_redis_wait_seconds", "Time spent waiting for Redis.")

WEIGHTS_FROM_LEARNER, WEIGHTS_TO_ACTORS, WEIGHTS_TO_CLIENTS = meters(
    "replay", "learner_to_replay", "replay_to_actor", "replay_to_client"
)
Gauge(
    "repertory_replay_weights_held_bytes", "Memory in the tensors of all versions that it holds."
).set_function(held_bytes)

ROWS = Gauge("repertory_replay_table_rows", "Rows in the table.")
CAPACITY = Gauge("repertory_replay_table_capacity_rows", "Rows that the table's budgets allow.")
BYTES = Gauge("repertory_replay_table_bytes", "Bytes of the blocks in the table.")
BAND_FILL = Gauge(
    "repertory_replay_limiter_fill_ratio",
    "The actors' lead, as a share of that allowed. Near 0 the learner waits, and near 1 they do.",
)
ACTORS = Gauge("repertory_replay_actors", "Connected actors.")
WANTED_ACTORS = Gauge(
    "repertory_replay_wanted_actors", "Actors that the shard could use, or 0 if it cannot tell."
)
ACTIVE = Gauge("repertory_replay_run_active", "1 while a run is open and has not stopped, else 0.")
EPOCH = Gauge("repertory_replay_epoch", "The open epoch, or 0. It rises as the learner connects.")

BOTTLENECK = Gauge(
    "repertory_replay_bottleneck",
    "1 for the `stage` that limits the speed: actors, network, replay or learner.",
    ["stage"],
)
SIMULATOR_SETS_PACE = Gauge(
    "repertory_replay_simulator_sets_pace",
    "1 while the learner waits for a slow or outside simulator, and for nothing else.",
)
COPIES_AT_WORK = Gauge(
    "repertory_replay_copies_at_work", "Copies that are in a step or reset, within its time limit."
)
DEVICES = Gauge(
    "repertory_replay_devices",
    "Devices that `repertory status` lists: those that are `present`, and those that are `away`.",
    ["state"],
)
COPIES_HELD = Gauge(
    "repertory_replay_copies_held_ratio", "Share of the copies' time in which they had no credit."
)
SLOWEST_COPIES = Leaders(
    Gauge(
        "repertory_replay_slowest_copy_seconds",
        "The five slowest copies' mean step, or their current one if that is longer.",
        ["actor", "copy"],
    )
)
SLOWEST_ACTORS = Leaders(
    Gauge(
        "repertory_replay_slowest_actor_seconds",
        "The five slowest actors' time from one step of a copy to its next, waiting included.",
        ["actor"],
    )
)

REDIS = Hop("redis")
_HOP_BYTES = Counter(
    "repertory_replay_hop_bytes", "Experience carried, by `hop`: insert, redis or fetch.", ["hop"]
)
_HOP_SECONDS = Counter(
    "repertory_replay_hop_seconds",
    "Time in which a message or its answer was under way. For insert, the sum over the actors.",
    ["hop"],
)
_MAX_NEW_SECONDS = 1e6


def count_hop(name: str, load: HopLoad) -> None:
    if load.new_bytes:
        _HOP_BYTES.labels(name).inc(load.new_bytes)
        _HOP_SECONDS.labels(name).inc(
            load.new_seconds if 0 < load.new_seconds < _MAX_NEW_SECONDS else 0
        )

"""The replay service's Prometheus metrics."""

from prometheus_client import Counter, Gauge

from repertory.v1 import replay_pb2 as pb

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
INSERTED_STEPS = Counter("repertory_replay_inserted_steps", "Environment steps stored.")
SAMPLED_ROWS = Counter("repertory_replay_sampled_rows", "Rows sent to the learner to train on.")
REDIS_WAIT = Counter("repertory_replay_redis_wait_seconds", "Time spent waiting for Redis.")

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

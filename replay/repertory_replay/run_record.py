"""A run's own key in Redis, which holds its format, its spec and its highest epoch."""

import redis

from repertory.transport.refusals import Conflict
from repertory.v1.run_pb2 import RunSpec

FORMAT = 1
COMPRESSED_FORMAT = 2


def stored_spec(client: redis.Redis, run_id: str) -> RunSpec | None:
    stored_format, spec = hmget(client, key_prefix(run_id) + "run", "format", "spec")
    _check_format(run_id, stored_format)
    return RunSpec.FromString(spec) if spec else None


def forget_run(client: redis.Redis, run_id: str) -> None:
    client.unlink(key_prefix(run_id) + "run")


def claim_run(client: redis.Redis, spec: RunSpec, epoch: int) -> None:
    """Records the new epoch, unless another learner has got there first."""
    key = key_prefix(spec.id) + "run"
    stored_format, stored_epoch = hmget(client, key, "format", "epoch")
    _check_format(spec.id, stored_format)
    reached = int(stored_epoch or 0)
    if epoch <= reached:
        raise Conflict(
            f"Another learner has taken run {spec.id} to epoch {reached}, so this one, at epoch "
            f"{epoch}, is out of date. Resume from that learner's folder, or use another Redis."
        )
    number = COMPRESSED_FORMAT if any(table.compressed for table in spec.tables) else FORMAT
    client.hset(key, mapping={"format": number, "epoch": epoch, "spec": spec.SerializeToString()})


def _check_format(run_id: str, stored: bytes | None) -> None:
    if stored is not None and int(stored) not in (FORMAT, COMPRESSED_FORMAT):
        raise Conflict(
            f"Redis holds run {run_id} in format {int(stored)}, and this release reads "
            f"formats up to {COMPRESSED_FORMAT}. Upgrade Repertory."
        )


def key_prefix(run_id: str) -> str:
    return f"repertory:{{{run_id}}}:"


def hmget(client: redis.Redis, key: str | bytes, *fields: str) -> list[bytes | None]:
    return client.hmget(key, list(fields))  # type: ignore[return-value]

"""Watches and steers a run, and reaches the tables of its replay service."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import DTypeLike

from repertory.client.table import Table
from repertory.config.literals import encoded
from repertory.errors import InputError
from repertory.experience.rows import Array
from repertory.runs.folder import RunFolder
from repertory.transport.client_auth import ClientAuth
from repertory.transport.rpc import DEFAULT_ADDRESS, Client
from repertory.v1 import replay_pb2 as pb
from repertory.v1.experience_pb2 import Field, TableSpec, Window


class Replay:
    def __init__(self, target: str | os.PathLike[str] = DEFAULT_ADDRESS) -> None:
        """`target` is an address, or the folder of a run that is training."""
        address, auth = os.fspath(target), ClientAuth.from_environment()
        if ":" not in address or Path(address).exists():
            folder = RunFolder.existing(Path(address))
            if not (addresses := folder.live_address):
                raise InputError(f"{address} is not training. Run `{folder.resume_command}`.")
            address = addresses.partition(",")[0]
            auth = ClientAuth(folder.token) if folder.has_launcher else auth
        self._client = Client(address, auth)
        self._stub = self._client.stub

    def status(self) -> pb.GetStatusResponse:
        return self._client.call(self._stub.GetStatus, pb.GetStatusRequest())

    def weights(self) -> tuple[int, dict[str, Array]]:
        """The newest version, and its tensors by name."""
        weights = self._client.call(self._stub.GetWeights, pb.GetWeightsRequest()).weights
        return weights.version, safetensors.numpy.load(weights.tensors)

    def save(self) -> int:
        """Has the learner write `latest`, and returns that checkpoint's steps."""
        request = pb.SaveCheckpointRequest()
        return self._client.call(self._stub.SaveCheckpoint, request).saved.env_steps

    def stop(self) -> int:
        """Like `save`, after which the run finishes."""
        return self._client.call(self._stub.StopRun, pb.StopRunRequest()).saved.env_steps

    def set_attributes(self, **values: Any) -> int:
        """Assigns them to every training copy at its next reset. Returns as `save` does."""
        try:
            request = pb.SetAttributesRequest(values=json.dumps(encoded(values)))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Attributes must be plain values, as in env.kwargs: {error}."
            ) from None
        return self._client.call(self._stub.SetAttributes, request).saved.env_steps

    def table(self, name: str = "") -> Table:
        """One that `create_table` made, a run's by its id, or by default the open run's."""
        return Table(self._client, name)

    def create_table(
        self,
        name: str,
        fields: Mapping[str, DTypeLike],
        *,
        rows: int = 1_000_000,
        max_bytes: int = 2**31,
        window: int = 2,
        block_length: int = 32,
    ) -> Table:
        """A field is a dtype, or a dtype and a shape. A sample is `window` rows, at least two."""
        kinds = {key: np.dtype(kind) for key, kind in {**fields, "flags": "uint8"}.items()}
        spec = TableSpec(
            name=name,
            fields=[Field(name=k, dtype=v.base.name, shape=v.shape) for k, v in kinds.items()],
            window=Window(length=1, lookahead=max(window - 1, 0), stride=1),
            block_length=block_length,
            max_rows=rows,
            max_bytes=max_bytes,
        )
        self._client.call(self._stub.CreateTable, pb.CreateTableRequest(spec=spec))
        return self.table(name)

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

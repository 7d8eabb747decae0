"""Gives devices the policy."""

import logging
import zlib

import numpy as np

from repertory.agent.plan import Plan
from repertory.agent.steering import warms_up
from repertory.client.onnx_policy import CONTROLLER_ACTS
from repertory.errors import InputError
from repertory.extend.needs import Need
from repertory.system.extras import require_extra
from repertory.transport.refusals import Conflict
from repertory.transport.weights import Weights
from repertory.v1 import acting_pb2 as pb

log = logging.getLogger(__name__)


class Downloads:
    def __init__(self, plan: Plan, explores: bool, records: bool) -> None:
        self._plan, self._explores, self._records = plan, explores, records
        self._graph: bytes | None = None
        self._graph_id = 0
        self._names: list[str] = []
        self._weights: Weights | None = None
        self._inputs: list[pb.Weight] = []

    def news(self, request: pb.GetPolicyRequest, weights: Weights) -> pb.GetPolicyResponse:
        """What the device lacks."""
        graph, config = self._exported(), self._plan.config
        if weights is not self._weights:
            self._weights, self._inputs = weights, self._as_inputs(weights)
        has_graph = request.graph_id == self._graph_id
        known = request.checksums if has_graph else {}
        return pb.GetPolicyResponse(
            graph_id=self._graph_id,
            graph=b"" if has_graph else graph,
            streams=config.collect.streams,
            weights_version=weights.version,
            weights=[each for each in self._inputs if known.get(each.name) != each.checksum],
            needs_mask=config.env.spaces is None,
            has_controller=config.controller is not None,
            needs_controller=bool(config.residual) or self._is_warming_up(weights),
        )

    def _exported(self) -> bytes:
        """It takes seconds, once. Not in a thread, since tracing patches torch for all of them."""
        if self._graph is not None:
            return self._graph
        if self._plan.provides is not Need.ONE_AGENT:
            raise Conflict("This is a game, whose agents cannot act on a device. Use Act.")
        try:
            require_extra("devices", "Where the actor runs, a device", "onnx", "onnxscript")
            from repertory.export.exploring import device_graph

            self._graph, self._names = device_graph(self._plan, self._explores, self._records)
        except InputError as error:
            log.warning("Refused a device: %s", error)
            raise Conflict(str(error)) from None
        self._graph_id = zlib.crc32(self._graph) or 1
        return self._graph

    def _is_warming_up(self, weights: Weights) -> bool:
        return self._records and not weights.version and warms_up(self._plan)

    def _as_inputs(self, weights: Weights) -> list[pb.Weight]:
        state = weights.state() | {CONTROLLER_ACTS: np.array(self._is_warming_up(weights))}
        inputs = []
        for name in self._names:
            array = state[name]
            tensor = pb.Tensor(data=array.tobytes(), dtype=array.dtype.name, shape=array.shape)
            inputs.append(pb.Weight(name=name, tensor=tensor, checksum=zlib.crc32(tensor.data)))
        return inputs

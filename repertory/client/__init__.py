"""Typed clients of the gRPC services, which load no torch. docs/deploying.md describes them."""

from repertory.client.replay import Replay
from repertory.client.simulator import Simulator
from repertory.client.table import Table

__all__ = ["Replay", "Simulator", "Table"]

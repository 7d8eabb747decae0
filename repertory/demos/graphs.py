"""A wrapper that lets an environment with Graph observations train."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Graph, Sequence

from repertory.spaces.leaves import Space


class NodesAndEdges(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Turns a graph into a list of its nodes, and one of its edges with the nodes at their ends.

    That tells a policy who is whose neighbour, and nothing of longer paths. The graph may also be
    one entry of a Dict.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self.observation_space = _listed_space(env.observation_space)

    def observation(self, observation: Any) -> Any:
        return _listed(self.env.observation_space, observation)


def _listed_space(space: Space) -> Space:
    if isinstance(space, Dict):
        return Dict([(key, _listed_space(part)) for key, part in space.items()])
    if not isinstance(space, Graph):
        return space
    edge = {"source": space.node_space, "target": space.node_space}
    if space.edge_space is not None:
        edge["features"] = space.edge_space
    return Dict(nodes=Sequence(space.node_space), edges=Sequence(Dict(edge)))  # type: ignore[arg-type]


def _listed(space: Space, value: Any) -> Any:
    if isinstance(space, Dict):
        return {key: _listed(part, value[key]) for key, part in space.items()}
    if not isinstance(space, Graph):
        return value
    links = np.empty((0, 2), int) if value.edge_links is None else value.edge_links
    edges = [{"source": value.nodes[a], "target": value.nodes[b]} for a, b in links]
    if space.edge_space is not None:
        edges = [edge | {"features": value.edges[i]} for i, edge in enumerate(edges)]
    return {"nodes": tuple(value.nodes), "edges": tuple(edges)}

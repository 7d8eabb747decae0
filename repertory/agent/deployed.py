"""A checkpoint as if the keys of `network.critic_only` had never been in its observations."""

import json
from dataclasses import replace

from repertory.runs.checkpoint import Checkpoint
from repertory.spaces.agent import Spaces
from repertory.spaces.hidden import without


def deployed(saved: Checkpoint) -> Checkpoint:
    """Its critics cannot do without them, and are left out."""
    config = json.loads(saved.config)
    if not (keys := config.get("network", {}).pop("critic_only", None)):
        return saved
    spaces = without(Spaces.from_json(saved.spaces), keys)
    policy = {name: x for name, x in saved.parts["policy"].items() if ".critic_only." not in name}
    return replace(saved, config=json.dumps(config), spaces=spaces.json, parts={"policy": policy})

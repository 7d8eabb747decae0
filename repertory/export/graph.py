"""One step of a policy, from raw observations to valid actions, as a module of plain tensors."""

import torch
from torch import Tensor, nn

from repertory.agent.acting import legal_choices
from repertory.experience.rows import Field
from repertory.export.adapters import Adapter
from repertory.extend.interface import Policy, Situation
from repertory.spaces.agent import Spaces

STATE = "state"
NEXT_STATE = "next_state"


class Graph(nn.Module):
    """A policy's step, which takes a tensor for each of `inputs` and gives those of `outputs`."""

    def __init__(self, policy: Policy, spaces: Spaces, adapter: Adapter) -> None:
        """`spaces` are those that the policy was made for."""
        super().__init__()
        self.policy = policy
        self.adapter = adapter
        self._spaces = spaces
        self.requires_grad_(False).eval()
        self._keeps_scratch = bool(policy.scratch_size) and self._writes_scratch()
        self.inputs, self.outputs = list(adapter.inputs), list(adapter.outputs)
        if size := policy.torso.state_size + (policy.scratch_size if self._keeps_scratch else 0):
            self.inputs.append(Field(STATE, "float32", (size,)))
            self.outputs.append(NEXT_STATE)

    def forward(self, tensors: list[Tensor]) -> list[Tensor]:
        inputs = {field.name: tensor for field, tensor in zip(self.inputs, tensors, strict=True)}
        torso, observations = self.policy.torso, self.adapter.observations(inputs)
        features = torso.embed(self.policy.features(observations))
        batch, carried = features.shape[0], []
        if torso.state_size:
            goes_on = torch.zeros(1, batch, dtype=torch.bool)
            features, state = torso.recall(features, goes_on, inputs[STATE][:, : torso.state_size])
            carried.append(state)
        if self._keeps_scratch:
            scratch = inputs[STATE][:, torso.state_size :].clone()
            carried.append(scratch)
        else:
            scratch = torch.zeros(batch, self.policy.scratch_size)
        mask = legal_choices(observations, self._spaces, batch_axes=1)
        streams = torch.zeros(batch, dtype=torch.int64)
        chosen = self.policy.exploit(Situation(features, mask, streams, scratch))
        return self.adapter.actions(chosen) + ([torch.cat(carried, dim=1)] if carried else [])

    def _writes_scratch(self) -> bool:
        """Whether `exploit` writes to the scratch. Most policies use it only to explore."""
        policy, spaces = self.policy, self._spaces
        mask = torch.ones(1, spaces.mask_size, dtype=torch.bool) if spaces.mask else None
        features, scratch = torch.zeros(1, policy.torso.size), torch.zeros(1, policy.scratch_size)
        policy.exploit(Situation(features, mask, torch.zeros(1, dtype=torch.int64), scratch))
        return scratch._version > 0

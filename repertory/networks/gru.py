"""A GRU (Cho et al. 2014) that forgets everything where an episode starts."""

import torch
from torch import Tensor, nn


class GRU(nn.Module):
    """A GRU with the interface of `LSTM`."""

    STATES = 1

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.input = nn.Linear(inputs, 3 * size)
        self.weight = nn.Parameter(torch.empty(size, 3 * size).uniform_(-1, 1) * size**-0.5)

    def forward(
        self, x: Tensor, is_first: Tensor, state: Tensor, repeats: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        outputs, cut = [], [2 * len(self.weight), len(self.weight)]
        keeps = (~is_first).unsqueeze(2).to(x.dtype)
        for row, (driven, keep) in enumerate(zip(self.input(x), keeps, strict=True)):
            past = state * keep
            gates, candidate = driven.split(cut, dim=1)
            own_gates, own_candidate = (past @ self.weight).split(cut, dim=1)
            reset, retain = (gates + own_gates).sigmoid().chunk(2, dim=1)
            candidate = (candidate + reset * own_candidate).tanh()
            output = candidate + retain * (past - candidate)
            outputs.append(output)
            state = output if repeats is None else torch.where(repeats[row, :, None], state, output)
        return torch.stack(outputs), state

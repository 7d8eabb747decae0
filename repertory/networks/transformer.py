"""One transformer block, which attends to the latest steps of an episode."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from repertory.networks.mlp import layer_norm

_STEPS = 16
_HEADS = 4


class Transformer(nn.Module):
    """A block with the interface of `LSTM`, whose state is the earlier steps' tokens, oldest first.

    Tokens serve as keys and values, since the queries' and the output's projections can stand for
    theirs. That halves the state. Zeros stand for the steps before an episode.
    """

    STATES = _STEPS - 1

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.input = nn.Linear(inputs, size)
        self.position = nn.Parameter(torch.randn(_STEPS, size))
        # Each head starts with its own preference for recent steps, as in Press et al. 2022.
        slopes = 4.0 ** -torch.arange(_HEADS)
        self.recency = nn.Parameter(slopes[:, None] * torch.arange(1.0 - _STEPS, 1))
        self.query = nn.Linear(size, _HEADS * size)
        self.output = nn.Linear(_HEADS * size, size)
        self.widen, self.narrow = nn.Linear(size, 2 * size), nn.Linear(2 * size, size)

    def forward(
        self, x: Tensor, is_first: Tensor, state: Tensor, repeats: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        tokens, windows, size = self.input(x).tanh(), [], self.size
        keeps = (~is_first).unsqueeze(2).to(x.dtype)
        for row, (token, keep) in enumerate(zip(tokens, keeps, strict=True)):
            window = torch.cat([state * keep, token], dim=1)
            windows.append(window)
            moved = window[:, size:]
            state = moved if repeats is None else torch.where(repeats[row, :, None], state, moved)
        seen = torch.stack(windows).view(-1, _STEPS, size)
        queries = self.query(tokens).view(-1, _HEADS, size)
        scores = queries @ (seen + self.position).transpose(1, 2) * size**-0.5
        attention = (scores + self.recency).softmax(2)
        y = tokens + self.output((attention @ seen).flatten(1)).view_as(tokens)
        return layer_norm(y + self.narrow(F.relu(self.widen(layer_norm(y))))), state

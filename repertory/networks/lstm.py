"""An LSTM that forgets everything where an episode starts."""

import torch
from torch import Tensor, nn


class LSTM(nn.Module):
    """An LSTM that can reset some sequences of a batch midway, which torch's own cannot."""

    STATES = 2
    """The size of its state, in multiples of its own."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.input = nn.Linear(inputs, 4 * size)
        self.weight = nn.Parameter(torch.empty(size, 4 * size).uniform_(-1, 1) * size**-0.5)

    def forward(
        self, x: Tensor, is_first: Tensor, state: Tensor, repeats: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Outputs, [T, B, size], and the state after them, [B, 2 * size].

        `x` is [T, B, inputs], `is_first` [T, B], and `state` is the one before the first row.
        A row that `repeats` comes again as the next, so it leaves the state as it was.
        """
        output, cell = state.chunk(2, dim=1)
        outputs = []
        keeps = (~is_first).unsqueeze(2).to(x.dtype)
        for row, (driven, keep) in enumerate(zip(self.input(x), keeps, strict=True)):
            before = output, cell
            gates = torch.addmm(driven, output * keep, self.weight).sigmoid()
            admit, retain, candidate, emit = gates.chunk(4, dim=1)
            # 2 sigmoid(x) - 1 is tanh(x / 2), so one sigmoid serves all four gates.
            cell = torch.addcmul(retain * keep * cell - admit, admit, candidate, value=2)
            output = emit * cell.tanh()
            outputs.append(output)
            if repeats is not None:
                output = torch.where(repeats[row, :, None], before[0], output)
                cell = torch.where(repeats[row, :, None], before[1], cell)
        return torch.stack(outputs), torch.cat([output, cell], dim=1)

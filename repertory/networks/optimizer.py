"""Adam over one flat vector of parameters."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from repertory.networks.ranks import averaged


def flatten(parameters: Iterable[nn.Parameter]) -> Tensor:
    """Moves the parameters into one vector, of which they become views."""
    parameters = list(parameters)
    flat = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(flat, parameters)
    return flat


class Adam(nn.Module):
    """The Adam optimiser, which clips the gradient's norm to `max_norm` unless that is None.

    It makes the parameters views of one vector, so that a step takes a few operations however many
    layers there are. Make it after they are on their device. It is a module, so its moments are
    saved with the trainer. With several learners, it steps on their mean gradient.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        max_norm: float | None,
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__()
        self._trained = [parameter for parameter in parameters if parameter.requires_grad]
        self._weight_decay = weight_decay
        self._max_norm = max_norm
        self._epsilon = epsilon
        self.flat = flatten(self._trained)
        self.first_moment = nn.Buffer(torch.zeros_like(self.flat))
        self.second_moment = nn.Buffer(torch.zeros_like(self.flat))
        self.steps = nn.Buffer(self.flat.new_zeros(()))
        # Never bound to another tensor: a CUDA graph keeps its address.
        self._gradient = torch.zeros_like(self.flat)

    @property
    def gradient_norm(self) -> Tensor:
        """The norm of the latest step's gradient, before clipping."""
        norm: Tensor = torch.linalg.vector_norm(self._gradient)
        return norm

    def minimize(self, loss: Tensor, learning_rate: float | Tensor) -> None:
        """Takes one step down the gradient of this loss."""
        parts = torch.autograd.grad(loss, self._trained, materialize_grads=True)
        with torch.no_grad():  # In torch 2.6, the zeros for an unused parameter want a gradient.
            # Fresh memory for a large gradient would cost more than filling it.
            gradient = torch.cat([p.reshape(-1) for p in parts], out=self._gradient)
        self.step(gradient, learning_rate)

    @contextmanager
    def slowing(self, module: nn.Module, factor: Tensor) -> Iterator[None]:
        """Scales the module's steps within the block. Its parameters must have come first."""
        size = sum(each.numel() for each in module.parameters() if each.requires_grad)
        before = self.flat[:size].clone()
        yield
        self.flat[:size].lerp_(before, 1 - factor)

    def step(self, gradient: Tensor, learning_rate: float | Tensor) -> None:
        """Descends a gradient that is given as one vector, in the order of the parameters."""
        gradient = averaged(gradient)
        if gradient is not self._gradient:
            self._gradient.copy_(gradient.detach())
        if self._max_norm is not None:
            gradient = gradient / self.gradient_norm.div_(self._max_norm).clamp_(min=1)
        # The functional form, because the class imports torch's compiler, which takes a second.
        adam(
            [self.flat],
            [gradient],
            [self.first_moment],
            [self.second_moment],
            [],
            [self.steps],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=self._weight_decay,
            eps=self._epsilon,
            maximize=False,
        )

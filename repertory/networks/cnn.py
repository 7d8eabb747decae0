"""Convolutional networks, and which observations are images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from gymnasium.spaces import Box
from torch import Tensor, nn

from repertory.accelerate import products
from repertory.config.schema import Convolution, NetworkConfig
from repertory.errors import InputError
from repertory.networks.mlp import ACTIVATIONS
from repertory.spaces.agent import Spaces
from repertory.spaces.leaves import Items, Leaf

_SMALLEST_SIDE = 5
_LARGE_SIDE = 60
_LARGEST_OUTPUT_SIDE = 24


@dataclass(frozen=True)
class Image:
    """A leaf's shape as [planes, height, width, colours]. Planes and colours are both channels."""

    planes: int
    height: int
    width: int
    colors: int

    @property
    def side(self) -> int:
        return min(self.height, self.width)


def images(spaces: Spaces) -> dict[str, Image]:
    """The observations that are images, by their leaves' names."""
    found = {leaf.name: _image(leaf, bool(spaces.stack)) for leaf in spaces.leaves}
    return {
        name: image for name, image in found.items() if image and name not in spaces.mask_fields
    }


def fitting_images(spaces: Spaces, layers: Sequence[Convolution]) -> dict[str, Image]:
    """The images that are large enough for these layers. The others are flattened."""
    found = images(spaces)
    if fitting := {name: image for name, image in found.items() if _after(image.side, layers) > 0}:
        return fitting
    side = max(image.side for image in found.values())
    raise InputError(
        f"network.cnn leaves nothing of an image of {side} pixels a side. "
        "Use smaller kernels or strides."
    )


def default_layers(spaces: Spaces) -> list[dict[str, Any]]:
    """The layers of Mnih et al. 2015, or two small ones for images too small for them."""
    side = max(image.side for image in images(spaces).values())
    if side >= _LARGE_SIDE:
        layers = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]
    else:
        layers = [(16, 4, 2), (32, 3, 2)] if side >= 16 else [(16, 3, 1), (32, 3, 1)]
    return [dict(zip(("channels", "kernel", "stride"), layer, strict=True)) for layer in layers]


def deepened(layers: list[dict[str, Any]], spaces: Spaces) -> list[dict[str, Any]]:
    """Halves a very large image further, or the layer after the last would hold most weights."""
    side = max(image.side for image in images(spaces).values())
    while _after(side, [Convolution(**layer) for layer in layers]) > _LARGEST_OUTPUT_SIDE:
        layers = [*layers, {"channels": 64, "kernel": 3, "stride": 2}]
    return layers


class CNN(nn.Module):
    """Maps flat images, [B, elements], to [B, config.cnn_size]."""

    def __init__(self, image: Image, config: NetworkConfig) -> None:
        super().__init__()
        self._shape = (-1, image.planes, image.height, image.width, image.colors)
        self._activation = ACTIVATIONS[config.activation]
        self.layers = nn.ModuleList()
        channels = image.planes * image.colors
        for layer in config.cnn:
            self.layers.append(nn.Conv2d(channels, layer.channels, layer.kernel, layer.stride))
            channels = layer.channels
        area = _after(image.height, config.cnn) * _after(image.width, config.cnn)
        self.output = nn.Linear(channels * area, config.cnn_size)
        for module in (*self.layers, self.output):
            nn.init.kaiming_normal_(module.get_parameter("weight"), nonlinearity="relu")
            nn.init.zeros_(module.get_parameter("bias"))

    def forward(self, x: Tensor) -> Tensor:
        # Convolutions are fastest with the channels last in memory.
        x = x.reshape(self._shape).permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)
        x = x.to(products.convolution_dtype()).contiguous(memory_format=torch.channels_last)
        for layer in self.layers:
            convolve = partial(F.conv2d, stride=layer.stride)
            x = products.multiplied(convolve, x, *layer.parameters(), dtype=x.dtype)
            x = self._activation(x)
        x = x.permute(0, 2, 3, 1).flatten(1).float()
        return self._activation(products.affine(self.output.bias[None], x, self.output.weight.T))


def _after(side: int, layers: Sequence[Convolution]) -> int:
    for layer in layers:
        side = (side - layer.kernel) // layer.stride + 1
    return side


def _image(leaf: Leaf, is_stacked: bool) -> Image | None:
    """Of three axes, the channels are the one beside a square, or else the shorter outer one."""
    shape = leaf.field.shape
    stacked = int(is_stacked or len(shape) == 4)
    frames, frame = math.prod(shape[:stacked]), shape[stacked:]
    if not isinstance(leaf.space, Box) or isinstance(leaf.space, Items):
        return None
    if len(frame) == 2 and leaf.field.dtype == "uint8":
        image = Image(frames, frame[0], frame[1], 1)
    elif len(frame) == 3 and frame[0] != frame[1] and (frame[1] == frame[2] or frame[0] < frame[2]):
        image = Image(frames * frame[0], frame[1], frame[2], 1)
    elif len(frame) == 3:
        image = Image(frames, frame[0], frame[1], frame[2])
    else:
        return None
    return image if image.side >= _SMALLEST_SIDE else None

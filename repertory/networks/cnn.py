"""Convolutional networks, and which observations are images."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from repertory.config.schema import NetworkConfig
from repertory.errors import InputError
from repertory.networks.mlp import ACTIVATIONS
from repertory.spaces import Leaf, Spaces

_SMALLEST_SIDE = 5
_LARGE_SIDE = 60


@dataclass(frozen=True)
class Image:
    """A leaf's shape as [planes, height, width, colours]. Planes and colours are both channels."""

    planes: int
    height: int
    width: int
    colors: int


def images(spaces: Spaces) -> dict[str, Image]:
    """By leaf name."""
    found = {leaf.name: _image(leaf, bool(spaces.stack)) for leaf in spaces.leaves}
    return {name: image for name, image in found.items() if image}


def default_layers(spaces: Spaces) -> list[dict[str, Any]]:
    """Those of Mnih et al. 2015, or two small ones for images too small for them."""
    side = min(min(image.height, image.width) for image in images(spaces).values())
    if side >= _LARGE_SIDE:
        layers = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]
    else:
        layers = [(16, 4, 2), (32, 3, 2)] if side >= 16 else [(16, 3, 1), (32, 3, 1)]
    return [dict(zip(("channels", "kernel", "stride"), layer, strict=True)) for layer in layers]


class CNN(nn.Module):
    """Maps flat images, [B, elements], to [B, config.cnn_size]."""

    def __init__(self, name: str, image: Image, config: NetworkConfig) -> None:
        super().__init__()
        self._shape = (-1, image.planes, image.height, image.width, image.colors)
        self._activation = ACTIVATIONS[config.activation]
        self.layers = nn.ModuleList()
        channels, sides = image.planes * image.colors, (image.height, image.width)
        for index, layer in enumerate(config.cnn):
            if layer.kernel > min(sides):
                raise InputError(
                    f"network.cnn.{index}.kernel is {layer.kernel}, but by that layer {name} has "
                    f"shrunk to {sides[0]} × {sides[1]}. Use smaller kernels or strides."
                )
            self.layers.append(nn.Conv2d(channels, layer.channels, layer.kernel, layer.stride))
            channels = layer.channels
            sides = tuple((side - layer.kernel) // layer.stride + 1 for side in sides)  # type: ignore[assignment]
        self.output = nn.Linear(channels * math.prod(sides), config.cnn_size)
        for module in (*self.layers, self.output):
            nn.init.kaiming_normal_(module.get_parameter("weight"), nonlinearity="relu")
            nn.init.zeros_(module.get_parameter("bias"))

    def forward(self, x: Tensor) -> Tensor:
        # Convolutions are fastest with the channels last in memory.
        x = x.reshape(self._shape).permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)
        x = x.contiguous(memory_format=torch.channels_last)
        for layer in self.layers:
            x = self._activation(layer(x))
        return self._activation(self.output(x.permute(0, 2, 3, 1).flatten(1)))


def _image(leaf: Leaf, is_stacked: bool) -> Image | None:
    """Of three axes, the shorter of the outer two holds the channels. Two must be of bytes."""
    shape = leaf.field.shape
    stacked = int(is_stacked or len(shape) == 4)
    frames, frame = math.prod(shape[:stacked]), shape[stacked:]
    if not isinstance(leaf.space, Box):
        return None
    if len(frame) == 2 and leaf.field.dtype == "uint8":
        image = Image(frames, frame[0], frame[1], 1)
    elif len(frame) == 3 and frame[0] < frame[2]:
        image = Image(frames * frame[0], frame[1], frame[2], 1)
    elif len(frame) == 3:
        image = Image(frames, frame[0], frame[1], frame[2])
    else:
        return None
    return image if min(image.height, image.width) >= _SMALLEST_SIDE else None

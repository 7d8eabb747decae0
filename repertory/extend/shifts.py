"""Random shifts of images, as data augmentation (Yarats et al. 2021)."""

from dataclasses import replace

import torch

from repertory.extend.batch import Inputs
from repertory.networks.cnn import images
from repertory.spaces.agent import Spaces


def shifted(inputs: Inputs, spaces: Spaces, most: int) -> Inputs:
    """Moves each window's images alike by up to `most` pixels each way, repeating the edge."""
    if not most:
        return inputs
    moved = dict(inputs.observations)
    for name, image in images(spaces).items():
        leaf = moved[name]
        x = leaf.reshape(*leaf.shape[:2], image.planes, image.height, image.width, image.colors)
        for axis in (3, 4):
            side = x.shape[axis]
            offset = torch.randint(-most, most + 1, (x.shape[1], 1), device=x.device)
            source = (torch.arange(side, device=x.device) + offset).clamp(0, side - 1)
            shape = [1, -1, 1, 1, 1, 1]
            shape[axis] = side
            x = x.gather(axis, source.view(shape).expand_as(x))
        moved[name] = x.view_as(leaf)
    return replace(inputs, observations=moved)

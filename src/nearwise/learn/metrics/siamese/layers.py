"""The default networks. Saved weights belong to these exact layers, so they never change."""

import math
from functools import partial

import torch
from torch import nn
from torch.nn import functional

LONGEST_SIDE = 48  # Larger images are averaged down to this.
_WIDTHS = 32, 64, 128, 128
_FEWEST_ON_A_SPHERE = 8  # outputs
# The type is named, since PyTorch's default one would change the weights that a seed gives.
_linear = partial(nn.Linear, dtype=torch.float32)


class _OntoSphere(nn.Module):
    """Unrelated outputs then lie just past the unit margin, with no need to collapse any class.

    So the network keeps what tells apart classes that it has not seen.
    """

    def forward(self, outputs: torch.Tensor) -> torch.Tensor:
        return 0.75 * functional.normalize(outputs)


class _Shrink(nn.AdaptiveAvgPool2d):
    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if images.is_mps:  # There each side must be a multiple of the new one.
            return super().forward(images.cpu()).to(images.device)
        return super().forward(images)


def default_network(shape: tuple[int, ...], n_outputs: int, loss: str) -> nn.Module:
    """A perceptron for rows, and a convolutional network for (channels, height, width)."""
    layers: list[nn.Module] = []
    width = shape[0]
    if len(shape) == 1:
        layers, width = [_linear(width, 256), nn.ReLU()], 256
    else:
        sides = [max(1, round(side * min(1, LONGEST_SIDE / max(shape[1:])))) for side in shape[1:]]
        layers.append(nn.Identity() if max(shape[1:]) <= LONGEST_SIDE else _Shrink(sides))
        for wider in _WIDTHS:
            pool = nn.MaxPool2d(2, ceil_mode=True)
            layers += [
                nn.Conv2d(width, wider, 3, padding=1, bias=False, dtype=torch.float32),
                pool,
                nn.BatchNorm2d(wider),
                nn.ReLU(),
            ]
            width, sides = wider, [-(-side // 2) for side in sides]
            if max(sides) <= 4:
                break
        layers.append(nn.Flatten())
        width *= math.prod(sides)
        if loss == "contrastive" and n_outputs >= _FEWEST_ON_A_SPHERE:
            return nn.Sequential(*layers, _linear(width, n_outputs), _OntoSphere())
    return nn.Sequential(*layers, _linear(width, 256), nn.ReLU(), _linear(256, n_outputs))


def jittered(images: torch.Tensor) -> torch.Tensor:
    """Each image shifted, turned and stretched by a few percent."""
    if images.is_mps:  # Not every release has border padding there.
        return jittered(images.cpu()).to(images.device)
    reach = images.new_tensor([[0.1, 0.1, 0.12], [0.1, 0.1, 0.12]])
    draws = torch.rand(len(images), 2, 3, dtype=images.dtype, device=images.device)
    moves = torch.eye(2, 3, dtype=images.dtype, device=images.device) + reach * (2 * draws - 1)
    grid = functional.affine_grid(moves, images.shape, align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)

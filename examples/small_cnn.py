"""Tells four kinds of stripes apart, in small noisy pictures that are drawn here."""

import math

import torch
from torch import nn
from torch.nn.functional import cross_entropy

import optsweep

CLASSES, SIDE = 4, 12


def stripes(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Pictures, and for each the direction of its stripes."""
    labels = torch.randint(CLASSES, (count,))
    angle = (labels * math.pi / CLASSES)[:, None, None]
    down, across = torch.meshgrid(torch.arange(SIDE), torch.arange(SIDE), indexing="ij")
    phase = 2 * math.pi * torch.rand(count, 1, 1)
    waves = torch.sin(1.5 * (angle.cos() * down + angle.sin() * across) + phase)
    return (waves + 2 * torch.randn(count, SIDE, SIDE))[:, None], labels


@optsweep.model
def small_cnn(channels: int = 8, dropout: float = 0.1) -> optsweep.Problem:
    """Two convolutions with batch norm, and a linear head with dropout."""
    net = nn.Sequential(
        *(nn.Conv2d(1, channels, 5, bias=False), nn.BatchNorm2d(channels), nn.ReLU()),
        *(nn.Conv2d(channels, channels, 3, bias=False), nn.BatchNorm2d(channels), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(dropout), nn.Linear(channels, CLASSES)),
    )
    return optsweep.Problem(
        model=net,
        loss=lambda net, x, y: cross_entropy(net(x), y),
        metrics={"accuracy": lambda net, x, y: (net(x).argmax(1) == y).double().mean()},
        train=stripes(512),
        validation=stripes(256),
        test=stripes(256),
    )

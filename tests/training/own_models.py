"""Models as users write them, with every feature that needs care. This is a plug-in file."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import optsweep


def squared_error(net, x, y):
    return (net(x)[:, 0] - y).square().mean()


@optsweep.model
def tiny_net(data, width: int = 4, scale: float = 1) -> optsweep.Problem:
    """One hidden layer."""
    net = nn.Sequential(nn.Linear(data.n_features, width), nn.GELU(), nn.Linear(width, 1))
    return optsweep.Problem(model=net, loss=lambda *given: scale * squared_error(*given))


@optsweep.model
def awkward_net(data) -> optsweep.Problem:
    """Dropout, batch norm, and a frozen, a shared and an unused parameter."""
    twice = nn.Linear(5, 5)
    net = nn.Sequential(
        *(nn.Linear(data.n_features, 5).requires_grad_(False), nn.BatchNorm1d(5), twice),
        *(nn.Tanh(), nn.Dropout(0.3), twice, nn.Linear(5, data.n_classes)),
    )
    net.unused = nn.Parameter(torch.ones(2))
    return optsweep.Problem(
        model=net,
        loss=lambda net, x, y: cross_entropy(net(x), y),
        metrics={"accuracy": lambda net, x, y: (net(x).argmax(1) == y).double().mean()},
    )


@optsweep.model
def dropout_net(data) -> optsweep.Problem:
    layers = nn.Linear(data.n_features, 5), nn.Tanh(), nn.Dropout(0.3), nn.Linear(5, data.n_classes)
    return optsweep.Problem(
        model=nn.Sequential(*layers), loss=lambda net, x, y: cross_entropy(net(x), y)
    )


class Tokens(torch.utils.data.Dataset):
    def __init__(self):
        self.tokens = torch.randint(7, (30, 4))

    def __len__(self):
        return len(self.tokens)

    def __getitem__(self, row):
        return self.tokens[row], float(self.tokens[row].sum()) / 10


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(7, 3), nn.LSTM(3, 2, batch_first=True)

    def forward(self, tokens):
        return self.lstm(self.embedding(tokens))[0][:, -1]


@optsweep.model
def reader() -> optsweep.Problem:
    return optsweep.Problem(model=Reader(), loss=squared_error, train=Tokens(), test=Tokens())


@optsweep.model
def valley(dimension: int = 3) -> optsweep.Problem:
    def loss(w):
        return (3 * (w[1:] - w[:-1] ** 2) ** 2 + (1 - w[:-1]) ** 2).sum() - 5

    return optsweep.Problem(start=torch.full((dimension,), -0.5), loss=loss, optimal_loss=-5.0)


@optsweep.model
def numpy_valley(dimension: int = 3) -> optsweep.Problem:
    def gradient(w):
        bend = 6 * (w[1:] - w[:-1] ** 2)
        return np.append(-2 * w[:-1] * bend - 2 * (1 - w[:-1]), 0) + np.insert(bend, 0, 0)

    return optsweep.Problem(
        start=np.full(dimension, -0.5),
        loss=lambda w: (3 * (w[1:] - w[:-1] ** 2) ** 2 + (1 - w[:-1]) ** 2).sum() - 5,
        gradient=gradient,
        optimal_loss=-5.0,
    )


@optsweep.model
def sly(how: str = "plain") -> optsweep.Problem:
    """At its start, each of these has the same loss in either mode."""
    net = nn.Linear(3, 1)
    nn.init.zeros_(net.weight)
    extras = {
        "plain": lambda net, x: 0,
        "mode": lambda net, x: net.weight.square().sum() if net.training else 0,
        "random": lambda net, x: nn.functional.dropout(net.weight, 0.5, net.training).sum(),
        "in_place": lambda net, x: 0 * x.mul_(2).sum(),
    }
    return optsweep.Problem(
        model=net,
        loss=lambda net, x, y: extras[how](net, x) + squared_error(net, x, y),
        train=(torch.randn(20, 3), torch.randn(20)),
    )


@optsweep.model
def broken(how: str = "raises") -> optsweep.Problem:
    losses = {
        "raises": lambda w: w[5],
        "vector": lambda w: w * w,
        "detached": lambda w: w.detach().sum(),
        "exits": lambda w: exit(3),
    }
    if how == "nothing":
        return None
    return optsweep.Problem(start=torch.ones(2), loss=losses[how])

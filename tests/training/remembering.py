"""Plug-ins that keep some state where a snapshot does not reach, and some that do not."""

import itertools

import torch
from torch import nn

import optsweep

SHARED = {}


class Descent(torch.optim.Optimizer):
    def __init__(self, params, lr=0.01):
        super().__init__(params, {"lr": lr})

    def factor(self):
        return 1.0

    @torch.no_grad()
    def step(self):
        factor = self.factor()
        for group in self.param_groups:
            for weight in group["params"]:
                weight -= factor * group["lr"] * weight.grad


class LateAttribute(Descent):
    """Its count has no effect until long after any trial."""

    count = 0

    def factor(self):
        self.count += 1
        return 1.0 if self.count < 25 else 0.5


class LateMemory(Descent):
    """It has nothing to lose at first."""

    def factor(self):
        group = self.param_groups[0]
        group["count"] = group.get("count", 0) + 1
        if group["count"] == 12:
            self.slowed = True
        return 0.5 if hasattr(self, "slowed") else 1.0


class OwnGenerator(Descent):
    def __init__(self, params, lr=0.01):
        super().__init__(params, lr)
        self.generator = torch.Generator().manual_seed(0)

    def factor(self):
        return float(torch.rand((), generator=self.generator))


class GlobalCount(Descent):
    def __init__(self, params, lr=0.01):
        super().__init__(params, lr)
        SHARED["count"] = 0

    def factor(self):
        SHARED["count"] += 1
        return 1 / SHARED["count"]


class ObjectInState(Descent):
    def factor(self):
        return 1 / next(self.param_groups[0].setdefault("counter", itertools.count(1)))


class LazyTable(Descent):
    """What it keeps outside its state, it can make again."""

    def factor(self):
        if not hasattr(self, "table"):
            self.table = torch.linspace(0.5, 1, 4, dtype=torch.bfloat16)
        return float(self.table[1])


@optsweep.model
def annealed(data) -> optsweep.Problem:
    calls = 0

    def loss(net, x, y):
        nonlocal calls
        calls += net.training
        return (net(x)[:, 0] - y).square().mean() * (1 if calls < 20 else 2)

    return optsweep.Problem(model=nn.Linear(data.n_features, 1), loss=loss)

"""The small plug-in model of `model_grid` and `gpu`."""

from torch import nn

import optsweep


@optsweep.model
def small_model(data):
    net = nn.Sequential(nn.Linear(data.n_features, 32), nn.GELU(), nn.Linear(32, 1))
    return optsweep.Problem(model=net, loss=lambda net, x, y: (net(x)[:, 0] - y).square().mean())

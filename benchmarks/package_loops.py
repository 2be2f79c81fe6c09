"""Trains with a class of `pytorch_optimizer` or `schedulefree` as its own documentation says."""

import random
from types import SimpleNamespace

import numpy as np
import pytorch_optimizer
import schedulefree
import torch

from optsweep_core.datasets.streams import Stream
from optsweep_core.planning.replay import problem_rows
from tests.training.support import torch_network

PACKAGES = {"Po": pytorch_optimizer, "Sf": schedulefree}
# By the name that a plug-in file gives each. Some of the packages' own names are built in.
CLASSES = {
    f"{prefix}{name}": value
    for prefix, package in PACKAGES.items()
    for name, value in vars(package).items()
    if isinstance(value, type) and not value.__module__.startswith("torch.")
    if issubclass(value, torch.optim.Optimizer) or name.startswith("ScheduleFreeWrapper")
}
BUILDS_ITS_BASE = {"SAM", "SSAM", "FriendlySAM", "LookSAM", "WSAM"}
WRAPS = {"Lookahead", "TRAC", "Magma", "OrthoGrad", "PCGrad", "SafeFP16Optimizer"}
WRAPS |= {"ScheduleFreeWrapper", "ScheduleFreeWrapperReference"}
GROUPED = {"Muon", "AdaMuon", "AdaGO", "NorMuon", "MuonClip", "DistributedMuon"}
ON_THE_MODEL = {"AdamMini", "LOMO", "AdaLOMO"}
SECOND_ORDER = {"AdaHessian", "SophiaH"}
RATE = 0.01
# Some classes amplify rounding by 10¹², so they can be matched only on the very same gradients.
OWN_NETWORK = """
import optsweep
from torch import nn

@optsweep.model
def own_network(data):
    net = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))
    return optsweep.Problem(model=net, loss=lambda net, x, y: (net(x)[:, 0] - y).square().mean())
"""


def plugin_source(names):
    return "".join(
        f"from {PACKAGES[name[:2]].__name__} import {name[2:]} as {name}\n" for name in names
    )


def _base_of(name):
    """The wrappers of `schedulefree` write into their base's state, which Adam cannot bear."""
    return torch.optim.SGD if name.startswith("Sf") else torch.optim.Adam


def entry(name):
    """For a spec."""
    base = (
        {"base_optimizer": _base_of(name).__name__}
        if name[2:] in BUILDS_ITS_BASE | WRAPS | {"GSAM"}
        else {}
    )
    return {"name": name, **base} | ({} if name[2:] == "AliG" else {"lr": RATE})


def _build(name, net, n_samples, updates):
    kind, short, weights = CLASSES[name], name[2:], list(net.parameters())
    if short in BUILDS_ITS_BASE:
        return kind(*[net] * (short == "WSAM"), weights, torch.optim.Adam, lr=RATE)
    if short in WRAPS:
        return kind(_base_of(name)(weights, lr=RATE))
    hidden = [one for one in weights[:-2] if one.ndim == 2]
    rest = [one for one in weights[:-2] if one.ndim < 2] + weights[-2:]
    if short == "SpectralSphere":
        first, second = kind(hidden, RATE), torch.optim.AdamW(rest, RATE)
        return SimpleNamespace(zero_grad=net.zero_grad, step=lambda: (first.step(), second.step()))
    if short in GROUPED:
        return kind(
            [{"params": hidden, "use_muon": True}, {"params": rest, "use_muon": False}], RATE
        )
    sizes = {"BSAM": [n_samples], "Ranger21": [updates]}.get(short, [])
    rate = {} if short == "AliG" else {"lr": RATE}
    return kind(net if short in ON_THE_MODEL else weights, *sizes, **rate)


def _network_and_rows(factors, info):
    """It leaves the global generators as the run would."""
    x, y, *start = map(torch.from_numpy, problem_rows(factors, info=info).values())
    if info is not None:
        for reseed in (torch.manual_seed, np.random.seed, random.seed):
            reseed(factors.seed)
        exec(OWN_NETWORK, found := {})
        return found["own_network"](None).model.to(x.dtype), x, y
    net = torch_network(factors, x.shape[1]).to(x.dtype)
    torch.nn.utils.vector_to_parameters(*start, net.parameters())
    seed = int(Stream.BATCHES.generator(factors.seed).spawn(1)[0].integers(2**32))
    for reseed in (torch.manual_seed, np.random.seed, random.seed):
        reseed(seed)
    return net, x, y


def documented_losses(name, factors, info=None):
    """At each step of a run on the built-in network, or on `own_network` if `info` is its."""
    (net, x, y), short = _network_and_rows(factors, info), name[2:]
    size, sampler = factors.batch_size or len(y), Stream.BATCHES.generator(factors.seed)
    optimizer = _build(name, net, len(y), factors.steps * len(y) // size)
    has_modes = hasattr(optimizer, "eval")

    def loss(rows=slice(None)):
        return (net(x[rows])[:, 0] - y[rows]).square().mean()

    def update(rows):
        def closure():
            optimizer.zero_grad()
            with torch.enable_grad():
                (value := loss(rows)).backward(create_graph=short in SECOND_ORDER)
            return value.detach()

        if short in ("LOMO", "AdaLOMO"):
            optimizer.fused_backward(loss(rows), RATE)
        elif short.endswith("Closure") or short.startswith(("WSAM", "Emo")):
            optimizer.step(closure)
        elif short == "AliG":
            value = closure()
            optimizer.step(lambda: value)
        elif short in {*BUILDS_ITS_BASE, "BSAM"}:
            closure()
            optimizer.step(closure)
        else:
            closure()
            optimizer.step()

    def scored():
        if not has_modes:
            return loss().item()
        point = [one.detach().clone() for one in net.parameters()]
        optimizer.eval()
        value = loss().item()
        optimizer.train()
        for one, saved in zip(net.parameters(), point, strict=True):
            one.data.copy_(saved)  # The way there and back rounds.
        return value

    if has_modes:
        optimizer.train()
    losses = [loss().item()]
    for _ in range(factors.steps):
        batches = sampler.permutation(len(y)).reshape(-1, size) if size < len(y) else [slice(None)]
        for rows in batches:
            update(rows)
        losses.append(scored())
    return np.array(losses)

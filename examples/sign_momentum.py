"""A plug-in. Try it with `optsweep run examples/sign_momentum.yaml --plugin` and this file."""

import torch


class SignMomentum(torch.optim.Optimizer):
    """Moves every weight by lr, against the sign of its mean gradient."""

    def __init__(self, params, lr=0.01, beta=0.9):
        super().__init__(params, {"lr": lr, "beta": beta})

    @torch.no_grad()
    def step(self, closure=None):
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for param in group["params"]:
                mean = self.state[param].setdefault("mean", torch.zeros_like(param))
                mean.lerp_(param.grad, 1 - group["beta"])
                param.sub_(mean.sign(), alpha=group["lr"])
        return loss

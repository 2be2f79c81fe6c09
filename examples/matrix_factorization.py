"""Completes a low-rank matrix from some of its entries."""

import torch
from torch import nn

import optsweep


class Factors(nn.Module):
    def __init__(self, size: int, rank: int) -> None:
        super().__init__()
        self.left = nn.Parameter(0.1 * torch.randn(size, rank))
        self.right = nn.Parameter(0.1 * torch.randn(size, rank))

    def forward(self, row: torch.Tensor, column: torch.Tensor) -> torch.Tensor:
        return (self.left[row] * self.right[column]).sum(1)


@optsweep.model
def matrix_factorization(size: int = 100, true_rank: int = 3, rank: int = 6) -> optsweep.Problem:
    """Two factors, fit to a third of the entries of a noisy matrix."""
    matrix = torch.randn(size, true_rank) @ torch.randn(true_rank, size)
    row, column = (torch.rand(size, size) < 1 / 3).nonzero().T
    seen = matrix[row, column] + 0.1 * torch.randn(len(row))
    return optsweep.Problem(
        model=Factors(size, rank),
        loss=lambda model, row, column, entry: (model(row, column) - entry).square().mean(),
        train=(row, column, seen),
    )

"""The compiled pass over rows, at each edge of its registers, tiles and chunks."""

import ctypes
import itertools
import mmap

import numpy as np
import pytest
import torch

from optsweep_core.kernels.passes import full_pass

HEIGHTS = [1, 2, 3, 4, 5, 7, 8, 9, 127, 128, 129, 513, 1030]
WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 100, 257, 600]
LOSSES = {
    False: torch.nn.functional.mse_loss,
    True: torch.nn.functional.binary_cross_entropy_with_logits,
}


def before_a_wall(array):
    """A copy that ends where readable memory does, so that a read past it ends the process."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    wall = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(wall, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize(("stored", "dtype"), [("f8", "f8"), ("f4", "f4"), ("f4", "f8")])
def test_every_shape_agrees_with_autograd_and_reads_nothing_else(logistic, stored, dtype):
    random, closeness = np.random.default_rng(0), 1e-12 if dtype == "f8" else 1e-4
    for n, d in itertools.product(HEIGHTS, WIDTHS):
        x = before_a_wall(random.normal(size=(n, d)).astype(stored))
        y = before_a_wall(random.integers(2, size=n).astype(stored))
        weights = before_a_wall((random.normal(size=d) / d).astype(dtype))
        gradient = before_a_wall(np.zeros(d, dtype))
        loss = full_pass(x, y, weights, gradient, 1 / n, logistic)

        rows, targets, point = (torch.tensor(part).double() for part in (x, y, weights))
        expected = LOSSES[logistic](rows @ point.requires_grad_(), targets)
        expected.backward()
        assert loss == pytest.approx(expected.item(), rel=closeness, abs=closeness), (n, d)
        np.testing.assert_allclose(gradient, point.grad, closeness, closeness, err_msg=f"{n, d}")


def test_rows_that_are_not_contiguous_are_refused():
    x = np.ones((8, 6))[:, :3]
    with pytest.raises(TypeError, match="contiguous"):
        full_pass(x, np.ones(8), np.ones(3), np.zeros(3), 1.0, False)

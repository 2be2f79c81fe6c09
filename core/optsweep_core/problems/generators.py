"""The global generators of random numbers, from which users' code may draw."""

__lazy_modules__ = ["torch"]

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def saved_generators() -> Any:
    """The states of all the global generators."""
    on_gpu = torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None
    return torch.get_rng_state(), on_gpu, np.random.get_state(), random.getstate()


def restore_generators(saved: Any) -> None:
    on_cpu, on_gpu, numpys, pythons = saved
    torch.set_rng_state(on_cpu)
    if on_gpu is not None:
        torch.cuda.set_rng_state(on_gpu)
    np.random.set_state(numpys)
    random.setstate(pythons)


def generator_states() -> object:
    """Equal before and after some code, unless it drew from NumPy's or Python's generator."""
    return pickle.dumps(np.random.get_state()), random.getstate()


@contextmanager
def unchanged_generators() -> Iterator[None]:
    """What is drawn from NumPy's and Python's global generators in here is drawn again later."""
    numpys, pythons = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpys)
        random.setstate(pythons)

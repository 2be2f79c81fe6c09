"""A run that is saved, dropped and resumed ends exactly as one that was left alone."""

import io
import pickle
import zipfile
from collections import deque
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from benchmarks.plain_loop import EXAMPLES
from optsweep_core.devices.cuda import Gpu
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.training.snapshots.packing import pack, unpack
from tests.training.support import Bench, Interrupter, needs_gpu, numbers

HERE = Path(__file__).parent
FILES = [HERE / "own_models.py", HERE / "remembering.py", EXAMPLES / "small_cnn.py"]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    file = tmp_path_factory.mktemp("packages") / "packages.py"
    file.write_text(
        "from pytorch_optimizer import SOAP, Lion\nfrom schedulefree import AdamWScheduleFree"
    )
    return Bench(plugin_files=[*FILES, file])


def resumed(bench, every=3, **keys):
    """Each run's interrupter, once its result has been found equal to an undisturbed one."""
    calm, interrupters = bench.sweep(**keys), []

    def depot():
        interrupters.append(Interrupter(every))
        return interrupters[-1]

    for expected, found in zip(calm, bench.sweep(depot=depot, **keys), strict=True):
        assert numbers(found.result) == numbers(expected.result)
        for name in expected.trace.keys() - {"seconds"}:
            assert_array_equal(found.trace[name], expected.trace[name], err_msg=name)
    return interrupters


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_resumes_between_steps_and_within_them(bench, name):
    kind = OPTIMIZERS[name]
    entry = {"name": name} | ({} if kind.info.batches == "never" else {"batch_size": ["auto", 9]})
    models = ["logistic"] if kind.uses_hessian else ["logistic", {"name": "mlp", "width": 3}]
    models = models[-1:] if kind.info.needs_hidden_matrices else models
    every = 29 if kind.info.batches == "always" else 3
    keys = {"optimizer": entry, "model": models, "n_samples": 40, "steps": 5, "validation": 0.1}
    assert any(one.resumed for one in resumed(bench, every, **keys))


@pytest.mark.parametrize(
    "keys",
    [
        {"optimizer": "newton"},
        {"optimizer": ["lbfgs", "adam"], "passes": 17.5, "lr_schedule": "cosine"},
        {"optimizer": ["sgd", "adam"], "batch_size": [1, 30], "steps": 3, "record_every": 0.25},
        {"batch_size": 30, "passes": 4.5, "averaging": "ema", "warmup": 0.2, "clip_norm": 1},
        {"optimizer": {"name": "svrg", "anchor": "random"}, "steps": 5, "record_every": 0.1},
        {"optimizer": "nesterov", "steps": 2500, "stop_at_tolerance": True, "dtype": "float32"},
        {"optimizer": "adam", "steps": 9, "record": ["preconditioned_sharpness"]},
    ],
    ids=str,
)
def test_budgets_recipes_and_records_resume(bench, keys):
    assert all(one.resumed for one in resumed(bench, 2, **keys))


def test_sparse_rows_resume(bench):
    table = sparse.random_array((60, 30), density=0.2, rng=0, format="csr")
    keys = {"optimizer": ["sgd", "saga", "svrg"], "batch_size": 1, "l2": 0.01, "steps": 4}
    assert all(one.resumed for one in resumed(bench, table=table, record_every=0.3, **keys))


@pytest.mark.parametrize(
    "keys",
    [
        {"model": ["awkward_net", "dropout_net"], "optimizer": "adam", "batch_size": 50},
        {"model": "reader", "optimizer": "momentum", "batch_size": 8, "own_data": True},
        {"model": ["valley", "numpy_valley"], "own_data": True, "steps": 9},
        {"model": "dropout_net", "optimizer": ["lion", "adamw_schedule_free"], "steps": 9},
        {"model": "mlp", "optimizer": ["soap", "lazy_table"], "steps": 14},
    ],
    ids=str,
)
def test_users_models_and_optimizers_resume(host, keys):
    found = resumed(host, **{"steps": 3, "lr": 1e-3} | keys)
    assert [one.refusals for one in found] == [set()] * len(found)
    assert all(one.resumed for one in found)


@pytest.mark.parametrize(
    "keys",
    [
        {"optimizer": ["late_attribute", "own_generator", "global_count", "object_in_state"]},
        {"model": "annealed"},
    ],
    ids=str,
)
def test_state_that_saving_would_lose_is_found_out_and_its_run_is_never_suspended(host, keys):
    for interrupter in resumed(host, steps=30, lr=1e-3, **keys):
        assert (interrupter.resumed, len(interrupter.refusals)) == (0, 1)
        assert len(interrupter.trace) > 25


def test_so_is_state_that_appears_after_a_passed_trial(host):
    (interrupter,) = resumed(host, optimizer="late_memory", steps=30, lr=1e-3)
    assert interrupter.resumed
    assert interrupter.refusals


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda:0", marks=needs_gpu)])
def test_a_gpus_run_resumes(place):
    bench = Bench(place, plugin_files=FILES)
    bench.executor.device = Gpu(place)
    for keys in (
        {"model": ["mlp", "dropout_net"], "optimizer": ["adam", "lbfgs"], "steps": 9},
        {"model": "small_cnn", "own_data": True, "batch_size": 100, "steps": 2},
    ):
        keys |= {"device": "cuda", "lr": 1e-2}
        interrupter = Interrupter(4)
        found = bench.sweep(depot=lambda one=interrupter: one.cleared(), **keys)
        for calm, done in zip(bench.sweep(**keys), found, strict=True):
            assert_allclose(done.trace["loss"], calm.trace["loss"], rtol=1e-9)
        assert (interrupter.refusals, interrupter.resumed > 0) == (set(), True)


def test_a_state_past_the_bound_is_not_saved_but_its_curve_is(bench):
    interrupter = Interrupter(3, most=100)
    done = bench.run(depot=lambda: interrupter, steps=10)
    assert not interrupter.resumed
    assert all("room to save 100 bytes" in refusal for refusal in interrupter.refusals)
    assert_array_equal(interrupter.trace["loss"], done.trace["loss"][: len(interrupter.trace)])


def test_packing_keeps_types_and_layouts():
    column_major = torch.arange(6.0).reshape(2, 3).T
    given = {3: (np.float32(1.5), float("inf"), 2**100), "t": deque([column_major.bfloat16()], 4)}
    found = unpack(pack(given))
    assert (found[3], type(found[3][0]), found["t"].maxlen) == (given[3], np.float32, 4)
    assert (found["t"][0].dtype, found["t"][0].stride()) == (torch.bfloat16, (1, 3))
    assert torch.equal(found["t"][0].float(), column_major)


class Trap:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)


def test_a_damaged_or_pickled_snapshot_is_not_loaded_and_the_run_starts_afresh(bench, tmp_path):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members, members.open("outline.npy", "w") as member:
        np.save(member, np.array([Trap(tmp_path / "sprung")]))
    for content in (pickle.dumps(Trap(tmp_path / "sprung")), archive.getvalue(), pack({})[:-9]):
        interrupter = Interrupter(1000)
        interrupter.snapshot = content
        done = bench.run(depot=lambda one=interrupter: one)
        assert numbers(done.result) == numbers(bench.result())
    assert not list(tmp_path.iterdir())

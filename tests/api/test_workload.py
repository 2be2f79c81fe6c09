"""Large work is shared, queued and dropped when nobody waits for it."""

import asyncio
import threading
from types import SimpleNamespace

import pytest
from starlette.requests import ClientDisconnect

from optsweep_api.workload import LARGE_RUNS, Workload
from tests.support.lab import SMALL


def caller(has_hung_up=False):
    return SimpleNamespace(is_disconnected=lambda: asyncio.sleep(0, has_hung_up))


def test_one_computation_serves_all_and_small_work_passes_it():
    gate, computed, large = threading.Event(), [], LARGE_RUNS + 1

    def work(name):
        return lambda: (computed.append(name), name == "small" or gate.wait(60), name.encode())[-1]

    async def crowd():
        ask = Workload().cached
        same = asyncio.gather(*(ask("same", work("same"), large, caller()) for _ in range(12)))
        dropped = asyncio.ensure_future(ask("other", work("other"), large, caller(True)))
        assert await ask("small", work("small"), 1, caller()) == b"small"
        gate.set()
        assert await same == [b"same"] * 12
        with pytest.raises(ClientDisconnect):
            await dropped

    asyncio.run(crowd())
    assert sorted(computed) == ["same", "small"]


@pytest.mark.parametrize(
    ("keys", "field", "words"),
    [
        ({"seed": 2**63}, "seed", "too large"),
        ({"model": "mlp", "width": 65536, "depth": 8}, "width", "smaller width"),
    ],
)
def test_a_refusal_names_the_true_cause(lab, keys, field, words):
    problem = lab.http.post("/v1/sweeps/plan", json=SMALL | keys).json()
    assert (problem["field"], words in problem["detail"]) == (field, True), problem


def test_no_data_set_is_named_auto(lab):
    file = {"file": ("auto.csv", b"x,y\n1,2\n2,5\n3,1\n")}
    assert (
        lab.http.post("/v1/datasets", files=file, data={"target": "y"}).json()["name"]
        == "auto-data"
    )
    refused = lab.http.post("/v1/datasets", files=file, data={"target": "y", "name": "auto"})
    assert "stands for synthetic data" in refused.json()["detail"]

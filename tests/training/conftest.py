import pytest

from optsweep_core.devices.cpu import CPU
from optsweep_core.devices.cuda import Gpu
from tests.support.public_data import shared_data  # noqa: F401 - a fixture
from tests.training.support import Bench, needs_gpu


@pytest.fixture(scope="session", autouse=True)
def bench():
    """It also holds the libraries to one thread, which suits tests that run side by side."""
    return Bench()


@pytest.fixture(params=["numpy", "torch", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    """`torch` is the GPU's code on the CPU's tensors."""
    return CPU if request.param == "numpy" else Gpu("cpu" if request.param == "torch" else "cuda")

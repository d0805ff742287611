import ctypes
import os
from contextlib import nullcontext
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from benchmarks import kernels
from xaio_gpu.backends import cuda

from .internals.signatures import CheckedModule

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, instead of skipping, without a GPU")
    parser.addoption("--no-memory-pool", action="store_true", help="let compute-sanitizer see each array's bounds")


@ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_ssize_t, ctypes.c_int)
def on_the_only_gpu(pointer, _skip_dispatch):
    """Stands in for CuPy's `pointerGetAttributes`, with the signature by which Cython calls it."""
    from cupy_backends.cuda.api import runtime

    return runtime.PointerAttributes(0, pointer, 0, runtime.memoryTypeDevice)


def let_the_mock_place_pointers():
    """CuPy asks which GPU another library's pointer is on. The mock must learn to answer before CuPy is imported."""
    from cupy_backends.cuda.api import runtime
    from real_cupy.patching import set_capsule

    set_capsule(runtime.__pyx_capi__["pointerGetAttributes"], ctypes.cast(on_the_only_gpu, ctypes.c_void_p))


def pytest_configure(config):
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The workers of xdist inherit it, and each has one core.
    if find_spec("real_cupy"):
        let_the_mock_place_pointers()
    if config.getoption("--no-memory-pool"):
        import cupy

        cupy.cuda.set_allocator(None)
        cuda.Device.pooled_memory = lambda device: nullcontext(lambda: None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A run on a GPU may be cut short, so it shows each failure at once."""
    report = yield
    if report.failed and item.config.getoption("--require-gpu"):
        item.config.pluginmanager.get_plugin("terminalreporter").write_line(report.longreprtext)
    return report


def need(present, reason):
    """Skip without a tool. CI installs them all, so there this fails."""
    if not present:
        pytest.skip(reason)


def run_notebook(path, folder):
    need(find_spec("nbclient"), "running a notebook needs the extra `bench`")
    import nbclient
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    return nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()


@cache
def why_no_gpu():
    """Return None if there is a GPU or a mock of one, which from then on checks the arguments of each launch."""
    try:
        device = cuda.open_device()
    except RuntimeError as error:
        return str(error)
    kernels.run_as_ptx_on_a_mock(device)
    device.module = CheckedModule(device.module)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)("no GPU: see `xaio-gpu info`")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference data in ../shared is not here")
    return SHARED


@pytest.fixture(params=[pytest.param("cuda", marks=pytest.mark.gpu)])
def device():
    return cuda.open_device()


@pytest.fixture(params=["numpy", "cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(
        **options, scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    with pytest.importorskip("distributed").Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected

import shutil
from contextlib import nullcontext
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from xaio_gpu.backends import cuda

from . import emulator, helpers

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, instead of skipping, without a GPU")
    parser.addoption("--no-memory-pool", action="store_true", help="let compute-sanitizer see each array's bounds")


def pytest_configure(config):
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
    try:
        cuda.open_device()
    except RuntimeError as error:
        return str(error)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)("no GPU: see `xaio-gpu info`")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference data in ../shared is not here")
    return SHARED


@pytest.fixture(scope="session")
def kernel_library(tmp_path_factory):
    need(shutil.which("g++"), "running the CUDA kernels on the host needs g++")
    return emulator.build(tmp_path_factory.mktemp("kernels"), cuda.source())


@pytest.fixture
def emulated(kernel_library, monkeypatch):
    """Makes the host emulation this test's GPU."""
    device = emulator.Device(kernel_library)
    monkeypatch.setattr(cuda, "open_device", lambda: device)
    return device


@pytest.fixture(params=["emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.getfixturevalue("emulated") if request.param == "emulated" else cuda.open_device()


@pytest.fixture(params=["numpy", "cpu", "emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    if request.param == "emulated":
        request.getfixturevalue("emulated")
    return request.param if request.param in ("numpy", "cpu") else "cuda"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def weak_prior():
    with helpers.weak_prior():
        yield

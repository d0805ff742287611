"""The CUDA sources and their launch code. Every test with a `backend` also runs them."""

import shutil
import sys
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from benchmarks.kernels import resources
from xaio_gpu.backends import cuda, tiled
from xaio_gpu.backends.cuda.tile_launches import MATCH_FEATURES, TOP_BITS

from ..conftest import need
from ..helpers import assert_same_bits, fit, random_table
from . import emulator, kernel_checks
from .signatures import SIGNATURES


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.slow
def test_sources_compile_without_spills(architecture):
    need(find_spec("cupy"), "compiling the kernels needs CuPy")
    usage = resources(architecture)
    assert set(usage) == set(SIGNATURES)
    assert all(kernel["registers"] > 0 and kernel["spilled"] == 0 for kernel in usage.values())


@pytest.mark.slow
def test_the_extras_bring_the_headers_that_cupy_compiles_with():
    """NVRTC searches only the folders that it is given, as on a machine with nothing but a driver."""
    need(find_spec("cupy") and find_spec("nvidia"), "this needs the extra `test` on Linux")
    from cupy.cuda import nvrtc

    of_cupy = Path(find_spec("cupy").origin).with_name("_core") / "include"
    of_cuda = distribution("nvidia-cuda-nvrtc").locate_file("nvidia/cu13/include")
    folders = [of_cuda, of_cupy, of_cupy / "cupy/_cccl/libcudacxx"]
    program = nvrtc.createProgram("#include <cupy/float16.cuh>\n__global__ void own(float16* x) {}", "own.cu", [], [])
    nvrtc.compileProgram(program, ["--std=c++17", "-default-device", *(f"-I{folder}" for folder in folders)])
    assert b".entry" in nvrtc.getPTX(program)


def check_every_kernel(device, monkeypatch):
    launched = set()
    launch = device.launch
    monkeypatch.setattr(device, "launch", lambda name, *rest: (launched.add(name), launch(name, *rest)))
    kernel_checks.check_all(device)
    assert launched == set(SIGNATURES)


@pytest.mark.essential
def test_every_kernel(device, monkeypatch):
    check_every_kernel(device, monkeypatch)


@pytest.mark.essential
def test_every_kernel_loops_over_more_work_than_it_has_threads(device, monkeypatch):
    monkeypatch.setattr(device, "blocks", 2)
    monkeypatch.setattr(device, "grid_overrides", {})
    monkeypatch.setattr(device, "threads", 3)
    check_every_kernel(device, monkeypatch)


def test_kernels_on_host_threads(tmp_path, monkeypatch):
    need(shutil.which("g++"), "running the CUDA kernels on the host needs g++")
    check_every_kernel(emulator.Device(emulator.build(tmp_path, cuda.kernel_source())), monkeypatch)


def test_launch_with_a_wrong_type_fails(device):
    floats = device.xp.zeros(1)
    with pytest.raises(AssertionError, match=r"list_places\(out\) got float64"):
        device.launch("list_places", 1, floats, floats, floats, 1)


def test_kernels_are_nvrtcs_own(device):
    """On the mock runtime too, where CuPy's own are built by g++."""
    runs_them = type(device.module.module).__module__
    assert runs_them == ("real_cupy.ptx" if "real_cupy" in sys.modules else "cupy._core.raw")


@pytest.mark.essential
def test_widest_match(device, monkeypatch):
    monkeypatch.setattr(tiled.TiledBackend, "_choose_inner", lambda self, game: MATCH_FEATURES)
    monkeypatch.setattr(cuda.CudaBackend, "_match_up_to", lambda self, levels: 12)
    case = random_table(0, 12, [3] * 11)
    assert_same_bits(fit(*case, "cuda"), fit(*case, "numpy"))


@pytest.mark.parametrize("inner", range(TOP_BITS, MATCH_FEATURES))
@pytest.mark.essential
def test_several_members_share_a_block(inner, device, monkeypatch):
    monkeypatch.setattr(tiled.TiledBackend, "_choose_inner", lambda self, game: inner)
    monkeypatch.setattr(cuda.CudaBackend, "_match_up_to", lambda self, levels: 200)
    case = random_table(0, 131, [2] * (inner - 2) + [64, 64, 64], soft=True)
    assert_same_bits(fit(*case, "cuda"), fit(*case, "numpy"))


@pytest.mark.parametrize("size", [0, 10, 2**20])
@pytest.mark.essential
def test_uploads_of_any_layout(size, device, rng):
    table = rng.integers(0, 100, (2, size), np.int16)
    frozen = np.frombuffer(table.tobytes(), np.int16)
    with cuda.CudaBackend(device) as backend:
        for array in (table, table.T, table[0, ::-1], table.astype(">i2"), table > 50, table / 7, frozen):
            copy = backend.put(array)
            assert copy.flags.c_contiguous
            np.testing.assert_array_equal(copy.get(), array.astype(array.dtype.newbyteorder("=")), strict=True)


@pytest.mark.parametrize("slots", [3, 4096, 4097])
@pytest.mark.parametrize("dtype", kernel_checks.INTEGERS)
@pytest.mark.essential
def test_tally_carries_and_keeps_signs(slots, dtype, device):
    kernel_checks.check_tally(device, slots, dtype)


@pytest.mark.parametrize("dtype", kernel_checks.TYPES)
@pytest.mark.essential
def test_row_steps(dtype, device):
    kernel_checks.check_row_operations(device, dtype)

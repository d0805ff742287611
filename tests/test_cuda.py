"""The CUDA sources and their launch code. Every test with a `backend` also runs them."""

import dataclasses
import os
import platform
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.kernels import compile_kernels
from xaio_gpu import Explainer
from xaio_gpu.backends import cuda, tiled
from xaio_gpu.backends.arrays import Codes

from . import emulator
from .conftest import need
from .helpers import GLOBAL_TABLES, assert_same_bits, fit, random_table

# A short run through every kernel, for the sanitizers.
SANITIZED = ["tests/test_cuda.py", "tests/test_parity.py", "-k", "emulated and (every_kernel or tally or every_table)"]


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_sources_compile_without_spills(architecture):
    need(find_spec("cupy"), "compiling the kernels needs CuPy")
    usage = compile_kernels(architecture)
    assert set(usage) == set(emulator.signatures(cuda.source()))
    assert all(kernel["registers"] > 0 and kernel["spilled"] == 0 for kernel in usage.values())


@pytest.mark.parametrize("engine", ["LIDE", "smoothed"])
def test_every_kernel(device, engine, monkeypatch):
    monkeypatch.setattr(tiled.TiledBackend, "_choose_inner", lambda self, game: 3)
    monkeypatch.setattr(cuda.CudaBackend, "_match_up_to", lambda self, levels: 5)
    case = random_table(0, 40, [2, 3, 4, 3, 5], soft=True)
    assert_same_bits(fit(*case, "cuda", engine), fit(*case, "numpy", engine))
    if isinstance(device.module, emulator.Module):
        assert device.module.launched == set(device.module.signatures)


def test_blocks_of_full_size_and_the_widest_match(emulated, monkeypatch):
    monkeypatch.setattr(cuda, "open_device", lambda: dataclasses.replace(emulated, blocks=3, threads=128))
    monkeypatch.setattr(tiled.TiledBackend, "_choose_inner", lambda self, game: cuda.MATCH_FEATURES)
    df, features, targets = random_table(0, 12, [3] * 11)
    assert_same_bits(fit(df, features, targets, "cuda"), fit(df, features, targets, "numpy"))
    assert "match" in emulated.module.launched


@pytest.mark.parametrize("slots", [3, 4096, 4097])
@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_tally_carries_and_keeps_signs(slots, dtype, device):
    rng, backend = np.random.default_rng(0), cuda.CudaBackend(device)
    keys, bound = rng.integers(0, slots, 20_000).astype(np.int32), min(np.iinfo(dtype).max, 2**48)
    weights = rng.integers(-bound, bound, keys.size).astype(dtype)
    expected = [0] * slots
    for key, weight in zip(keys.tolist(), weights.tolist(), strict=True):
        expected[key] += weight
    assert backend.tally(Codes(backend.put(keys), slots), backend.put(weights)).tolist() == expected


def test_columns_already_on_the_device(device):
    df, features, targets = random_table(0, 200, soft=True)
    df = df.assign(f0=df["f0"] > 0, f1=(df["f1"] / 8).where(df["f1"] > 0), f2=df["f2"] * 10**12, id=df.index * 3)
    columns = {name: device.xp.asarray(df[name].to_numpy()) for name in df}
    for backend in ("cuda", "cpu"):
        assert_same_bits(fit(columns, features, targets, backend), fit(df, features, targets))


def test_cupy_matrix(device):
    matrix = np.random.default_rng(0).normal(size=(300, 4))
    matrix[:, 3] += matrix[:, 0] > 0
    assert_same_bits(fit(device.xp.asarray(matrix), [0, 1, 2], 3, "cuda"), fit(matrix, [0, 1, 2], 3))


def test_rows_and_patterns_stay_on_the_device_until_asked_for(emulated, monkeypatch):
    case = random_table(0, 20_000, [6, 6, 7, 7, 6])
    monkeypatch.setattr(emulator.DeviceArray, "fetched", 0)
    explainer = fit(*case, "cuda")
    for name in GLOBAL_TABLES:
        getattr(explainer, name)
    assert emulator.DeviceArray.fetched < 40_000  # the joint histograms
    explainer.explain()
    assert emulator.DeviceArray.fetched > 300_000


def test_auto_takes_a_working_gpu(device):
    assert Explainer().fit(*random_table(0)).backend_used == "cuda"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("rows", "levels", "soft"),
    [(3_000_000, [2, 3, 4, 5, 6, 3], True), (200_000, [2, 3, 4, 5] * 3, False), (3000, [2, 3, 4] * 6, True)],
)
@pytest.mark.parametrize("engine", ["LIDE", "smoothed"])
def test_large_tables_repeat_the_cpu_bits(engine, rows, levels, soft):
    case = random_table(0, rows, levels, soft=soft)
    expected = fit(*case, "cpu", engine)
    for budget in (None, None, 2**26):
        explainer = fit(*case, "cuda", engine, memory_budget=budget)
        assert explainer.importance_values.tobytes() == expected.importance_values.tobytes()
        pd.testing.assert_frame_equal(explainer.global_explainability, expected.global_explainability, check_exact=True)


def run_sanitized(folder, sanitizer, source, tests):
    need(sys.platform == "linux" and shutil.which("g++"), "the sanitizers need Linux and g++")
    name = {"address": "libasan.so", "thread": "libtsan.so"}[sanitizer]
    runtime, cxx = (
        subprocess.check_output(["g++", f"-print-file-name={library}"], text=True).strip()
        for library in (name, "libstdc++.so")
    )
    need(Path(runtime).is_file(), f"g++ has no {name}")
    library = emulator.build(folder, source, f"-fsanitize={sanitizer}")
    # The sanitizers cannot start under some kernels' address randomisation.
    command = ["setarch", platform.machine(), "-R", "env", f"LD_PRELOAD={runtime} {cxx}", sys.executable, "-m"]
    options = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "halt_on_error=1", "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(
        [*command, "pytest", "-qs", "-p", "no:cacheprovider", f"--kernel-library={library}", *tests],
        cwd=Path(__file__).parents[1], env=os.environ | options, capture_output=True, text=True, timeout=600,
    )  # fmt: skip


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_sanitizers_find_nothing(sanitizer, tmp_path):
    result = run_sanitized(tmp_path, sanitizer, cuda.source(), SANITIZED)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("sanitizer", "right", "wrong", "report"),
    [
        ("address", "mask + (1 << bit)];", "mask + (1 << bit)] + totals[mask + 1024] % 2;", "buffer-overflow"),
        ("thread", "__syncthreads();\n\n        const i64 mine", "const i64 mine", "data race"),
    ],
    ids=["address", "thread"],
)
def test_sanitizers_find_planted_faults(sanitizer, right, wrong, report, tmp_path):
    tests = ["tests/test_cuda.py::test_every_kernel[emulated-LIDE]"]
    assert report in run_sanitized(tmp_path, sanitizer, cuda.source().replace(right, wrong), tests).stderr

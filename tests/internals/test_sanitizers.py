"""The CUDA kernels under g++'s sanitizers, which must find nothing in them, and every fault that is planted."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from xaio_gpu.backends import cuda

from ..conftest import need
from . import emulator
from .emulator import faults

SOURCE, FAULTS = faults.plant(cuda.kernel_source())
FOUND_BY = {  # kind of fault: the sanitizer that it runs under, and the finding
    "plain add": ("thread", "data race"),
    "no barrier": ("thread", "data race"),
    "unset shared memory": ("address", "AssertionError"),
    "out of bounds": ("address", "buffer-overflow"),
}


def run_sanitized(sanitizer, folder, numbers):
    """Each fault's finding, and all that was printed."""
    need(sys.platform == "linux" and shutil.which("g++"), "the sanitizers need Linux and g++")
    name = {"address": "libasan.so", "thread": "libtsan.so"}[sanitizer]
    runtime, cxx = (
        subprocess.check_output(["g++", f"-print-file-name={library}"], text=True).strip()
        for library in (name, "libstdc++.so")
    )
    need(Path(runtime).is_file(), f"g++ has no {name}")
    library = emulator.build(folder, SOURCE, f"-fsanitize={sanitizer}")
    # The sanitizers cannot start under some kernels' address randomisation.
    python = ["setarch", platform.machine(), "-R", "env", f"LD_PRELOAD={runtime} {cxx}", sys.executable]
    options = {
        "ASAN_OPTIONS": "detect_leaks=0",
        "TSAN_OPTIONS": "halt_on_error=1",
        # ThreadSanitizer cannot follow the fork of a process that has threads.
        "OPENBLAS_NUM_THREADS": "1",
        "JE_ARROW_MALLOC_CONF": "background_thread:false",
    }
    result = subprocess.run(
        [*python, "-m", faults.__name__, library, *map(str, numbers)],
        cwd=Path(__file__).parents[2],
        env=os.environ | options,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    lines = (line.split(maxsplit=1) for line in result.stdout.splitlines())
    return {int(number): finding for number, finding in lines}, result.stderr


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
@pytest.mark.slow
def test_sanitizers_find_each_planted_fault_and_nothing_else(sanitizer, tmp_path):
    planted = {number: kind for number, (kind, _) in FAULTS.items() if FOUND_BY[kind][0] == sanitizer}
    findings, printed = run_sanitized(sanitizer, tmp_path, [0, *planted])
    assert findings[0] == "nothing", printed[:5000]
    assert [FAULTS[number] for number, kind in planted.items() if findings[number] != FOUND_BY[kind][1]] == []


def test_every_kind_of_fault_is_planted():
    assert {kind for kind, _ in FAULTS.values()} == set(faults.KINDS)
    assert sum(kind == "unset shared memory" for kind, _ in FAULTS.values()) == cuda.kernel_source().count("__shared__")

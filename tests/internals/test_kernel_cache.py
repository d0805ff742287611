"""Compiled kernels that an earlier version left on disk do no harm."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "xaio_gpu"
USE_A_KERNEL = """
import numpy as np
from xaio_gpu.backends.compiled_algebra import CompiledAlgebra, SmallTree

scores = np.zeros((1, 3))
CompiledAlgebra().add_tree(SmallTree.without_splits(), np.full((1, 8), 7.0), np.zeros((1, 3), np.uint8), scores)
print(scores[0].astype(int))
"""


@pytest.mark.slow
def test_a_cache_from_before_a_class_was_renamed(tmp_path):
    def run_as(class_name):
        for source in PACKAGE.rglob("*.py"):
            copy = tmp_path / source.relative_to(PACKAGE.parent)
            copy.write_text(source.read_text("utf-8").replace("SmallTree", class_name), "utf-8")
        command = [sys.executable, "-B", "-c", USE_A_KERNEL.replace("SmallTree", class_name)]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
    assert run_as("EarlierTree") == "[7 7 7]\n"
    assert list(tmp_path.rglob("*.nbi"))
    assert run_as("SmallTree") == "[7 7 7]\n"

"""The benchmarks run, at a small size. Nothing here looks at a time."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

from benchmarks import accuracy, gpu, gpu_check, new_rows, permutation, run, workload

from .conftest import run_notebook, why_no_gpu


def test_workload_is_the_reference_table(shared):
    reference = runpy.run_path(str(shared / "workload.py"))["table"]
    pd.testing.assert_frame_equal(workload.table(20_000, 11, seed=3), reference(20_000, 11, seed=3))


@pytest.fixture
def one_run(monkeypatch):
    def timings(*jobs, seconds=None):
        return [[1.0] for job in jobs if job() is not None]

    for module in (run, gpu, new_rows, permutation):
        monkeypatch.setattr(module, "timings", timings)


def test_cpu_benchmark(one_run, capsys):
    run.main(["--only", "group-by", "qcut", "engines", "new-rows", "permutation", "--scale", "0.001"])
    assert "| 1,000 × 8, selected from 500 |" in capsys.readouterr().out


def test_accuracy_benchmark(capsys):
    accuracy.main(["--small"])
    assert "| XOR of two features, 15% noise | 200 |" in capsys.readouterr().out


def test_gpu_benchmark(one_run, emulated, capsys):
    gpu.main([(500, 8), (60, 9)])
    assert "| 60 × 9 |" in capsys.readouterr().out


def test_gpu_check_fails_without_a_gpu(capsys):
    if not why_no_gpu():
        pytest.skip("this machine has a GPU")
    assert gpu_check.main() == 1
    assert "GPU CHECK FAILED" in capsys.readouterr().err


def test_gpu_check_fails_with_any_step(emulated, monkeypatch, capsys):
    steps = [("good", 9, ["true"]), ("bad", 9, ["false"]), ("slow", 0.1, ["sleep", "9"]), ("absent", 9, ["no-such"])]
    monkeypatch.setattr(gpu_check, "STEPS", steps)
    assert gpu_check.main() == 1
    assert "GPU CHECK FAILED: bad, slow, absent" in capsys.readouterr().out


def test_notebook(monkeypatch):
    monkeypatch.setenv("XAIO_BENCHMARK_SCALE", "0.0005")
    folder = Path(run.__file__).parent
    notebook = run_notebook(folder / "scaling.ipynb", folder)
    assert any("image/png" in output.get("data", {}) for output in notebook.cells[-1].outputs)

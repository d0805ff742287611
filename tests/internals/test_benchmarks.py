"""The benchmarks run, at a small size. Nothing here looks at a time."""

import argparse
import math
import runpy
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from benchmarks import (
    accuracy,
    commands,
    default,
    fairness,
    gpu_cases,
    gpu_check,
    new_rows,
    peer,
    permutation,
    questions,
    real,
    run,
    tree_shap,
    workload,
)

from .. import naive
from ..conftest import run_notebook, why_no_gpu
from ..helpers import plain_rows


@pytest.mark.slow
def test_workload_is_the_reference_table(shared):
    reference = runpy.run_path(str(shared / "workload.py"))["table"]
    pd.testing.assert_frame_equal(workload.table(20_000, 11, seed=3), reference(20_000, 11, seed=3))


@pytest.fixture
def one_run(monkeypatch):
    def timings(*jobs, seconds=None):
        return [[1.0] for job in jobs if job() is not None]

    for module in (run, commands, default, new_rows, permutation, questions, tree_shap):
        monkeypatch.setattr(module, "timings", timings)


@pytest.mark.slow
def test_cpu_benchmark(one_run, capsys):
    run.main(["--only", "group-by", "qcut", "default", "new-rows", "commands", "permutation", "--scale", "0.001"])
    assert "| 1,000 × 8, selected from 500 |" in capsys.readouterr().out


@pytest.mark.slow
def test_benchmark_of_tree_shap(one_run, capsys):
    pytest.importorskip("woodelf")
    run.main(["--only", "tree-shap", "--scale", "0.0001"])
    assert "| CatBoost |" in capsys.readouterr().out


def test_the_peer_gives_its_boosters_own_shap_values():
    xgboost = pytest.importorskip("xgboost")
    pytest.importorskip("woodelf")
    x, y = real.noisy_applicants(300)
    numbers = peer.as_numbers(x.assign(region=["north", "south", "east"] * 100))
    booster = peer.fit_booster(numbers, y)
    expected = booster.get_booster().predict(xgboost.DMatrix(numbers), pred_contribs=True)[:, :-1]
    assert peer.woodelf_values(booster, numbers) == pytest.approx(expected, abs=1e-4)


def test_benchmark_of_fairness_compares_like_with_like():
    pytest.importorskip("fairlearn")
    df = fairness._table(2000)
    assert fairness._rates(df).to_numpy() == pytest.approx(fairness._by_fairlearn(df)[1], abs=1e-12)


def test_benchmark_of_gaps_and_drift(one_run, capsys):
    questions.against_ourselves(argparse.Namespace(rows=lambda rows: rows // 100))
    assert "| a third amounts | " in capsys.readouterr().out


@pytest.mark.slow
def test_accuracy_benchmark(capsys):
    accuracy.main(["--small"])
    printed = capsys.readouterr().out
    assert "| XOR of two features, 15% noise | 200 |" in printed
    assert "| a rule on three columns | logit |" in printed


def test_a_known_functions_own_values_are_those_of_its_complete_grid():
    x = pd.MultiIndex.from_product([range(2), range(3), range(4)], names=list("abc")).to_frame(index=False)
    products = [{"a": x["a"] * 2.0}, {"a": x["a"] + 1.0, "b": x["b"] ** 2.0, "c": (x["c"] == 1) * 3.0}]
    y = sum(math.prod(product.values()) for product in products)
    expected, *_ = naive.lide(plain_rows(x, x.columns), y.to_numpy()[:, None])
    assert accuracy.own_values(products, x).to_numpy() == pytest.approx(expected[:, :, 0], abs=1e-12)


def test_gpu_check_fails_without_a_gpu(tmp_path, capsys):
    if not why_no_gpu():
        pytest.skip("this machine has a GPU")
    assert gpu_check.main([str(tmp_path / "out")]) == 1
    assert "GPU CHECK FAILED" in capsys.readouterr().err


@pytest.fixture
def made_up_steps(monkeypatch):
    monkeypatch.setattr(gpu_check.cuda, "open_device", lambda: SimpleNamespace(name="a made-up GPU"))
    scripts = {"good": "echo fine", "bad": "echo so far; exit 3", "slow": "echo so far; sleep 60 & wait"}
    steps = {name: gpu_check.Step(f"{name}.txt", 1, ["sh", "-c", script]) for name, script in scripts.items()}
    steps["absent"] = gpu_check.Step("absent.txt", 1, ["no-such-program"])
    monkeypatch.setattr(gpu_check, "steps", lambda rehearse: steps)


def test_gpu_check_keeps_what_failing_steps_found(made_up_steps, tmp_path):
    assert gpu_check.main([str(tmp_path), "--seconds", "4"]) == 1
    summary = (tmp_path / "summary.txt").read_text()
    for outcome in ("good: passed", "bad: exit status 3", "slow: out of time", "FAILED: bad, slow, absent"):
        assert outcome in summary
    assert (tmp_path / "bad.txt").read_text() == (tmp_path / "slow.txt").read_text() == "so far\n"


def test_gpu_check_runs_one_step_and_keeps_the_others_files(made_up_steps, tmp_path):
    assert gpu_check.main([str(tmp_path), "--only", "bad"]) == 1
    assert gpu_check.main([str(tmp_path), "--only", "good"]) == 0
    assert {path.name for path in tmp_path.iterdir()} == {"bad.txt", "good.txt", "summary.txt"}
    assert "bad: exit status 3" in (tmp_path / "summary.txt").read_text()


def test_gpu_case_that_fails_does_not_stop_the_next(capsys):
    findings = gpu_cases.Findings()
    with findings.noting("a table", "LIDE"):
        raise MemoryError("full")
    printed = capsys.readouterr()
    assert (findings.exit_status, printed.out) == (1, "| a table | LIDE | FAILED |\n")
    assert "MemoryError: full" in printed.err


@pytest.mark.slow
def test_notebook(monkeypatch):
    monkeypatch.setenv("XAIO_BENCHMARK_SCALE", "0.0005")
    folder = Path(run.__file__).parent
    notebook = run_notebook(folder / "scaling.ipynb", folder)
    assert any("image/png" in output.get("data", {}) for output in notebook.cells[-1].outputs)

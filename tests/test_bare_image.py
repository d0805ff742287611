"""The package works where there is only what a GPU image has. `.ci/run` also rehearses on such an image."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.cli import main

WITHOUT_OPTIONAL_PACKAGES = """
import sys
sys.modules.update(dict.fromkeys(["python_calamine", "dask", "matplotlib", "polars", "shap", "sklearn", "cupy"]))
from xaio_gpu import Explainer, cli, datasets

print(len(Explainer(backend="numpy").fit(datasets.load_titanic(), target_cols="survived").explain().reason_codes()))
"""


def test_the_main_job_needs_no_reader_of_workbooks():
    command = [sys.executable, "-c", WITHOUT_OPTIONAL_PACKAGES]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True) == "1309\n"


def test_a_workbook_names_the_missing_package(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    (tmp_path / "table.xlsx").touch()
    assert main(["explain", str(tmp_path / "table.xlsx"), "--target", "y"]) == 1
    assert "python_calamine" in capsys.readouterr().err


@pytest.mark.essential
def test_dates_are_cut_at_the_start_of_a_month(backend):
    """NumPy 2.5 warns of a month that is added as a bare integer, and a warning fails a test."""
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(0, 1400, 7), "D")
    explainer = Explainer(backend=backend).fit({"day": days, "y": days >= "2022-06-01"}, target_cols="y")
    assert explainer.codebook[0].labels.tolist() == ["<2022-06-01", ">=2022-06-01"]

"""What makes the command quick must not change what it does: amounts are parsed once, and searches end early."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.cli import main

from . import work_sizes
from .helpers import customers

pytestmark = pytest.mark.old_versions

FEATURES = ["plan", "income", "calls"]


@pytest.fixture(scope="module")
def explainer():
    return Explainer(backend="numpy").fit(customers(), FEATURES, "churn")


@pytest.fixture
def applied(explainer, tmp_path, monkeypatch):
    """A function that runs `apply` on a table, and returns what it wrote."""
    monkeypatch.chdir(tmp_path)
    explainer.save("fit")

    def apply(df, *options, **to_csv):
        df.to_csv("new.csv", index=False, **to_csv)
        assert main(["apply", "fit", "new.csv", "--out", "out.parquet", *options]) == 0
        return pd.read_parquet("out.parquet")

    return apply


@pytest.mark.parametrize("to_csv", [{}, {"sep": ";", "decimal": ","}, {"na_rep": "n/a", "float_format": " $%.2f"}])
@work_sizes.text_split_in_small_blocks(500)
@work_sizes.repeats_judged_by_a_few_cells()
@work_sizes.feeds_read_in_chunks_of(rows=40)
def test_a_feeds_amounts_get_the_reasons_of_their_numbers(explainer, applied, to_csv):
    df = customers(seed=1)[FEATURES]
    written = applied(df, **to_csv)
    expected = explainer.explain(df).reason_codes()
    for name in ("REASON_CODE", "sentence", "flags"):
        assert written[name].tolist() == expected[name].tolist()


def test_a_feeds_amounts_are_quoted_as_they_are_written(applied):
    df = customers()[FEATURES].dropna()
    df["income"] = df["income"].map("{:,.3f}".format)
    assert applied(df, "--keep", "income")["income"].tolist() == df["income"].tolist()
    flat = applied(df, "--flat", "--exclude", "plan,calls")
    is_cited = (flat["reason_1_feature"] == "income").to_numpy(bool, na_value=False)
    assert is_cited.any()
    assert flat["reason_1_value"][is_cited].tolist() == df["income"][is_cited].tolist()


def test_a_marker_of_missing_values_is_a_text_and_not_a_number(applied):
    df = customers()[FEATURES].dropna().astype({"income": object})
    df.iloc[:2, 1] = ["3000", "3000.0"]
    assert applied(df, "--missing", "3000")["flags"][:2].tolist() == ["income: missing", ""]


def test_all_the_columns_that_a_feed_lacks_are_named(explainer, tmp_path, capsys):
    explainer.save(tmp_path / "fit")
    customers()[["plan", "town"]].to_csv(tmp_path / "new.csv", index=False)
    assert main(["drift", str(tmp_path / "fit"), str(tmp_path / "new.csv")]) == 1
    message = capsys.readouterr().err
    assert "'income'" in message
    assert "'calls'" in message


@pytest.mark.parametrize("command", ["explain a.csv --target y", "apply fit a.csv --out out.csv"])
@pytest.mark.parametrize("flag", ["--report-rows", "--report-ids"])
def test_rows_for_a_report_need_a_report(command, flag, capsys):
    assert main([*command.split(), flag, "3"]) == 1
    assert f"{flag} chooses the rows of a report, but none is to be written" in capsys.readouterr().err


@pytest.mark.parametrize("position", [3, 40, 99, 100, 5000])
def test_a_subtotal_is_found_beside_a_column_that_soon_outgrows_it(position):
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"shop": rng.choice(["a", "b"], 6000), "sales": rng.integers(500, 900, 6000)})
    df["y"] = rng.integers(0, 2, 6000)
    df.loc[position] = ["subtotal", *df[["sales", "y"]][:position].sum()]
    assert (
        Explainer(backend="numpy").fit(df, target_cols="y").explain().ids.tolist() == df.index.drop(position).tolist()
    )

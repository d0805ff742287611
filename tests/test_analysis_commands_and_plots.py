"""The commands and the plots of segments, gaps and drift."""

import io
import json

import pytest

from xaio_gpu import Explainer, explain_gap, plot
from xaio_gpu.cli import main

from . import work_sizes
from .test_drift import FITTED_ROWS, loans
from .test_drift_columns import by_month
from .test_gap import MONTHS, shipments
from .test_gap_totals_and_time import orders, without_most_of_germany
from .test_segments import planted


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(line):
        status = main(line.split())
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in line else out

    return command


def test_segments(run):
    df = planted(0)
    df.to_csv("t.csv", index=False)
    expected = Explainer().fit(df, target_cols="y").segments()
    assert run("segments t.csv --target y").startswith(f" 1. {expected['description'][0]}\n\nRead 8,000 rows.")
    (segment,) = run("segments t.csv --target y --json")["segments"]
    assert segment["conditions"] == {
        "plan": "basic",
        "member": "True",
        "age": {"low": 30, "high": 50, "closed": "left"},
    }
    assert segment["mean"] == expected["mean"][0]
    assert run("segments t.csv --target y --features n0,n1").startswith("No segment differs in y by more than chance")
    assert "--min-rows is 0" in run("segments absent.csv --target y --min-rows 0")


@pytest.mark.parametrize("file", ["t.csv", "folder"])
def test_gap(run, file, tmp_path):
    df = shipments(0, mix=0.3, rate=0.4)
    df.to_csv("t.csv", index=False)
    (tmp_path / "folder").mkdir()
    df.to_parquet("folder/part.parquet")
    expected = explain_gap(df, "y", "month", MONTHS)
    assert run(f"gap {file} --target y --by MONTH --between may june").startswith(expected.sentence)
    found = run(f"gap {file} --target y --by month --between May June --json")
    assert (found["remainder"], found["segments"][0]["conditions"]) == (expected.remainder, {"carrier": "D"})
    assert "Say in --between" in run(f"gap {file} --target y --by carrier")
    assert "Name one in --class" in run(f"gap {file} --target carrier --by month")


@pytest.mark.parametrize("file", ["new.csv", "folder"])
@work_sizes.feeds_read_in_chunks_of(rows=100)
def test_drift_and_apply(run, file, tmp_path):
    explainer = Explainer().fit(FITTED_ROWS, target_cols="y")
    explainer.save("fit")
    new = loans(1, 2000, own=0.6).sort_values("housing")
    new.to_csv("new.csv", index=False)
    (tmp_path / "folder").mkdir()
    new.to_parquet("folder/part.parquet")
    expected = explainer.drift(new)
    assert run(f"drift fit {file} --json")["drift"] == expected.to_dict("records")
    assert run(f"drift fit {file}").startswith(expected.sentences[0])
    assert expected["description"][0] in run(f"apply fit {file} --out one.parquet")
    assert run(f"apply fit {file} --out two.parquet --json")["drifted"] == expected[:1].to_dict("records")
    FITTED_ROWS.to_csv("same.csv", index=False)
    assert "drift" not in run("apply fit same.csv --out same.parquet")
    assert "No column has drifted. Checked: " in run("drift fit same.csv")


def test_totals_and_periods(run):
    df = without_most_of_germany(orders(rows=4000, days=92)).assign(items=2)
    df.to_csv("t.csv", index=False)
    expected = explain_gap(df, "revenue", "time", "month", measure="total")
    text = run("gap t.csv --target revenue --by time --between month --measure total --report page.html")
    assert text.startswith(expected.sentence)
    assert "like for like" in text
    found = run("gap t.csv --target revenue --by time --between 2024-W28 2024-W33 --per items --json")
    assert found["gap"] == explain_gap(df, "revenue", "time", ("2024-W28", "2024-W33"), per="items").gap


@pytest.mark.parametrize("file", ["new.csv", "folder"])
@work_sizes.feeds_read_in_chunks_of(rows=1000)
def test_drift_by_period(run, file, tmp_path):
    explainer = Explainer().fit(FITTED_ROWS, target_cols="y")
    explainer.save("fit")
    new = by_month()
    new.to_csv("new.csv", index=False)
    (tmp_path / "folder").mkdir()
    new.to_parquet("folder/part.parquet")
    expected = explainer.drift(new, by="day", period="month")
    assert run(f"drift fit {file} --by DAY --period month --report page.html").splitlines()[:3] == expected.sentences


def drawn(ax):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    ax.figure.savefig(io.BytesIO())
    texts = " ".join(" ".join(text.get_text().split()) for text in ax.findobj(pyplot.Text))
    pyplot.close("all")
    return texts


def test_plots():
    pytest.importorskip("matplotlib").use("Agg")
    df = shipments(0, mix=0.3, rate=0.4).rename(columns={"far": r"$\far$"})
    gap = explain_gap(df, "y", "month", MONTHS)
    ax = plot.gap(gap)
    parts = gap.mix["contribution"].tolist()
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(
        [sum(parts), *parts, gap.remainder, gap.gap], abs=1e-3
    )
    assert r"$\far$" in drawn(ax)
    assert "carrier is D" in drawn(plot.segments(gap.segments))

    explainer = Explainer().fit(df, target_cols="y")
    table = explainer.segments()
    ax = plot.segments(table)
    assert [bar.get_x() + bar.get_width() for bar in ax.patches] == pytest.approx(table["mean"].tolist())
    assert "Where y stands out" in drawn(ax)
    assert "No segment stands out" in drawn(plot.segments(table[:0]))
    assert "drifted" in drawn(plot.drift(explainer.drift(df[df["size"] > 0])))
    with pytest.raises(TypeError, match="drift"):
        plot.drift(table)

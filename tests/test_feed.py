"""A broken feed never passes in silence, and a sound one is never refused."""

import errno
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import BrokenFeedError, Explainer

from . import work_sizes
from .helpers import cut_up
from .lender import FEATURES, FITTED_ROWS, TONIGHT, applicants, apply, loaded, plain, saved

pytestmark = pytest.mark.old_versions

CSV = TONIGHT.to_csv(index=False, lineterminator="\n")
BREAKS = {
    "all missing": (TONIGHT.assign(debt=np.nan), r"'debt' is missing in 100% .* against 0% in the fit"),
    "nearly all missing": (TONIGHT.assign(debt=TONIGHT["debt"][950:]), r"'debt' is missing in 95% .* against 0%"),
    "missing or out of range": (TONIGHT.assign(debt=TONIGHT["debt"][600:] + 9), "'debt' is missing in 60%"),
    "Y and N": (TONIGHT.assign(verified=np.where(TONIGHT["verified"], "Y", "N")), "'verified' .* such as 'Y', in 100%"),
    "thousands": (
        TONIGHT.assign(income=TONIGHT["income"] / 1000),
        r"'income' is out of range .* in 9\d.*% .* against 0%",
    ),
    "cents": (TONIGHT.assign(income=TONIGHT["income"] * 100), "'income' is out of range"),
    "percent": (TONIGHT.assign(debt=TONIGHT["debt"] * 100), "'debt' is out of range"),
    "years for months": (TONIGHT.assign(term=TONIGHT["term"] // 12), "'term' has a value that the fit never saw"),
    "new codes": (TONIGHT.assign(employer=TONIGHT["employer"].str[-1]), r"'employer' .* rare.* 100% .* against [45]"),
    "swapped numbers": (
        TONIGHT.rename(columns={"score": "income", "income": "score"}),
        "'score' is out.*'income' is out",
    ),
    "swapped labels": (TONIGHT.rename(columns={"sex": "housing", "housing": "sex"}), "'housing' has a value"),
}


@pytest.fixture(params=["smoothed", "LIDE"])
def either(request, tmp_path):
    return loaded(tmp_path, request.param)


@pytest.fixture
def explainer(tmp_path):
    return loaded(tmp_path)


@pytest.mark.parametrize(("broken", "message"), BREAKS.values(), ids=BREAKS)
def test_a_broken_column_is_refused_unless_that_is_waived(either, broken, message):
    with pytest.raises(BrokenFeedError, match=f"{message}.*Check the headers.*check_feed=False"):
        either.explain(broken)
    sound = either.explain(TONIGHT).reason_codes()["flags"]
    assert (either.explain(broken, check_feed=False).reason_codes()["flags"] != sound).mean() >= 0.2


@pytest.mark.parametrize("name", ["tonight.csv", "tonight.parquet"])
def test_apply_refuses_it_too(tmp_path, capsys, name):
    broken, _ = BREAKS["thousands"]
    assert apply(tmp_path, broken, name=name) == (1, None)
    assert "'income' is out of range" in (error := capsys.readouterr().err)
    assert "--no-feed-check" in error
    assert apply(tmp_path, broken, "--no-feed-check", name=name)[0] == 0
    assert "as 'income: out of range'" in capsys.readouterr().out


@pytest.mark.slow
@work_sizes.feeds_read_in_chunks_of(rows=25)
def test_the_whole_feed_decides_however_it_is_cut(explainer, tmp_path):
    few = TONIGHT.assign(debt=TONIGHT["debt"][300:])
    many, _ = BREAKS["nearly all missing"]
    assert plain(apply(tmp_path, few)[1]) == plain(explainer.explain(few).reason_codes())
    assert apply(tmp_path, many[::-1]) == (1, None)
    cuts = [0, 30, 30, 35, 1000]
    assert len(explainer.explain(cut_up(few, cuts)).reason_codes().compute()) == 1000
    lazy = explainer.explain(cut_up(many, range(0, 1001, 100)))
    with pytest.raises(BrokenFeedError, match="in 95% of"):
        lazy.reason_codes()
    with pytest.raises(BrokenFeedError):
        lazy.to_parquet(tmp_path / "reasons")
    assert not (tmp_path / "reasons").exists()


@pytest.fixture(scope="module")
def loans():
    """A table with a rare product, a small region and applicants with no credit file; and its fit."""
    rng = np.random.default_rng(0)
    rows = 20_000
    is_island = rng.random(rows) < 0.02
    df = pd.DataFrame(
        {
            "score": np.where(rng.random(rows) < 0.04, np.nan, rng.integers(450, 850, rows)),
            "amount": (rng.lognormal(0, 0.4, rows) * np.where(rng.random(rows) < 0.015, 300_000, 2000)).round(),
            "arrears": rng.integers(50, 900, rows) * (rng.random(rows) < 0.03),
            "branch": [f"B{n}" for n in np.where(is_island, rng.integers(100, 400, rows), rng.integers(0, 60, rows))],
            "campaign": rng.choice(["spring", "summer"], rows),
        }
    )
    is_risky = ~(df["score"] >= 490) | df["amount"].between(4500, 9000) | (df["arrears"] > 0)
    df["declined"] = is_risky | (df["branch"] < "B12")
    return df, Explainer().fit(df, target_cols="declined")


def test_every_subset_of_the_fitted_rows_passes(loans):
    df, explainer = loans
    subsets = ["declined", "score != score", "amount > 50_000", "branch.str.len() > 3", "arrears == 0", "score == 700"]
    for subset in map(df.query, subsets):
        assert len(explainer.explain(subset)) == len(subset) >= 20
    assert len(explainer.explain(pd.concat([df] * 3))) == 3 * len(df)


def test_a_column_that_does_not_matter_stops_nothing(loans):
    df, explainer = loans
    assert (
        explainer.explain(df[:500].assign(campaign="autumn"))
        .reason_codes()
        .equals(explainer.explain(df[:500]).reason_codes())
    )


@pytest.mark.parametrize("convert", [float, str, np.float32])
def test_one_constant_in_more_rows_than_the_fit_had_it(loans, convert, backend, tmp_path):
    df, fitted = loans
    fitted.save(tmp_path / "fit")
    explainer = Explainer.load(tmp_path / "fit", backend=backend)
    for score, most in ((700, (df["score"] == 700).sum()), (700.5, 19)):
        constant = df[: most + 1].assign(score=convert(score))
        assert len(explainer.explain(constant[1:])) == most
        with pytest.raises(BrokenFeedError, match=f"'score' is {score} in 100% of the new rows"):
            explainer.explain(constant)
        with pytest.raises(BrokenFeedError):
            explainer.check_feed([constant[:3], constant[3:]])


def test_common_amounts_are_counted_alike_on_dask_and_from_counts(loans):
    df, explainer = loans
    counted = df.groupby(list(df), dropna=False).size().reset_index(name="n")
    for other in (
        Explainer().fit(counted, None, "declined", count_col="n"),
        Explainer().fit(cut_up(df, [0, 9, 20_000]), None, "declined"),
    ):
        assert [coding.baseline.common for coding in other.codebook] == [
            one.baseline.common for one in explainer.codebook
        ]
    common = next(coding.baseline.common for coding in explainer.codebook if coding.name == "score")
    assert dict(common) == df["score"].value_counts().loc[lambda rows: rows >= 20].to_dict()


def test_anything_less_is_flagged(loans):
    df, explainer = loans
    for name, broken in {"score": df["score"].fillna(999), "arrears": df["arrears"] * 1000}.items():
        flags = explainer.explain(df.assign(**{name: broken})).reason_codes()["flags"]
        assert flags.str.contains(f"{name}: out of range").tolist() == (broken != df[name]).tolist()


@pytest.mark.parametrize("rates", [[2.99, 3.49, 4.99, 6.9, 9.9], np.arange(100, 900) / 100], ids=["few", "binned"])
def test_numbers_that_are_equal_but_for_rounding_match(rates, rng):
    df = pd.DataFrame({"apr": rng.choice(rates, 8000)})
    explainer = Explainer().fit(df, y=df["apr"].to_numpy(), bins=None if len(rates) < 9 else {"apr": [4.99]})
    for rounded in (df.astype("float32").astype(float), df.astype("float32"), df + 100 - 100):
        assert not rounded.equals(df)
        assert explainer.explain(rounded).values.tobytes() == explainer.explain().values.tobytes()
        assert explainer.drift(rounded)["psi"][0] == pytest.approx(0, abs=1e-12)


def test_an_edge_within_rounding_of_a_fitted_number_stays_exact():
    x = np.tile([0.7 + 0.1, 0.8, *np.linspace(0, 1, 30)], 20)
    explainer = Explainer().fit({"x": x}, y=x >= 0.8, bins={"x": [0.8]})
    assert explainer.explain({"x": x[:2]}).data[:, 0].tolist() == ["<0.8", ">=0.8"]


def test_drift_is_no_breakage(either):
    fresh = applicants(20_000, 2)
    drifted = [
        fresh.assign(income=fresh["income"] * 1.3, score=fresh["score"].where(fresh["score"] < 0, fresh["score"] - 40)),
        fresh.query("housing == 'rent' and sex == 'male' and not verified and term == 60"),
        fresh.query("score == -9")[:150],
        fresh.query("income == 0")[:150],
        *(ends(150, name) for ends in (fresh.nlargest, fresh.nsmallest) for name in ("income", "score", "debt")),
    ]
    for df in drifted:
        assert either.explain(df[:500]).reason_codes()["flags"].str.contains("out of range").mean() < 0.05


@pytest.mark.parametrize("rows", [20, 60, 300])
def test_a_small_fit_takes_fresh_rows(rows):
    for seed in range(5):
        explainer = Explainer().fit(applicants(rows, 10 + seed), target_cols="decision", id_col="applicant")
        assert len(explainer.explain(TONIGHT)) == len(TONIGHT)


@pytest.mark.parametrize("days", [3, 900])
def test_time_goes_on(rng, days):
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, days, 900), "D")
    df = pd.DataFrame(
        {
            "day": day,
            "year": rng.integers(2018, 2021, 900),
            "period": rng.integers(202001, 202013, 900),
            "y": rng.random(900) + (day > day.mean()),
        }
    )
    explainer = Explainer().fit(df, target_cols="y")
    later = df.drop(columns="y").assign(day=pd.Timestamp("2026-05-01"), year=2026, period=202605)
    assert set(explainer.explain(later).reason_codes()["flags"]) == {""}
    with pytest.raises(BrokenFeedError, match="'day'"):
        explainer.explain(later.assign(day=pd.Timestamp("1970-01-01")))


def test_records_count_by_their_counts():
    df = pd.DataFrame({"a": [*"xyz", None] * 20, "b": np.arange(80) // 4, "n": [500, 500, 500, 1] * 20})
    explainer = Explainer().fit(df.assign(y=df["a"] == "x"), target_cols="y", count_col="n")
    assert len(explainer.explain(df)) == len(explainer.explain(df.assign(n=1))) == 80
    with pytest.raises(BrokenFeedError, match=r"'a' is missing in 99\.4%"):
        explainer.explain(df.assign(n=[1, 1, 1, 500] * 20))


def test_the_columns_of_groups_are_checked():
    df = pd.get_dummies(FITTED_ROWS, columns=["housing"])
    explainer = Explainer().fit(df, target_cols="decision", id_col="applicant", groups={"means": ["income", "debt"]})
    with pytest.raises(BrokenFeedError, match="'income' is out of range"):
        explainer.explain(df.assign(income=df["income"] / 1000))
    with pytest.raises(BrokenFeedError, match="'housing' has a value that the fit never saw"):
        explainer.explain(df.assign(housing_rent=False, housing_own=False, housing_mortgage=False))


def test_a_file_of_format_1_is_checked_too():
    explainer = Explainer.load(Path(__file__).parent / "saved" / "v1-smoothed.xaio")
    blank = pd.DataFrame(None, range(50), [coding.name for coding in explainer.codebook])
    with pytest.raises(BrokenFeedError, match="is missing in 100%"):
        explainer.explain(blank)


def test_a_few_odd_rows_are_flagged(either, backend):
    either.backend = backend
    df = TONIGHT.query("employer < 'G'")[:40].reset_index(drop=True).astype({"verified": object})
    odd = {"income": 45.0, "score": 4000, "debt": np.nan, "housing": "boat", "employer": "Acme", "verified": "Y"}
    for row, (name, value) in enumerate(odd.items()):
        df.loc[row, name] = value
    df.loc[2, "term"] = 48
    flags = either.explain(df).reason_codes()["flags"].tolist()
    assert flags[:2] == ["income: out of range", "score: out of range"]
    assert sorted(flags[2].split("; ")) == ["debt: missing", "term: unseen"]
    assert flags[3:] == ["housing: unseen", "employer: rare", "verified: unseen"] + [""] * 34
    assert [either.explain(df[row : row + 1]).reason_codes()["flags"][0] for row in range(7)] == flags[:7]


def test_fitted_rows_have_the_flags_that_they_would_have_as_new_ones():
    explainer = Explainer().fit(
        FITTED_ROWS.assign(debt=FITTED_ROWS["debt"][40:]), target_cols="decision", id_col="applicant"
    )
    fitted = explainer.explain().reason_codes()
    assert set(fitted["flags"][:40].str.contains("debt: missing")) == {True}
    assert plain(explainer.explain(FITTED_ROWS.assign(debt=FITTED_ROWS["debt"][40:])).reason_codes()) == plain(fitted)


@pytest.mark.parametrize("target", [None, "declined"])
def test_a_blank_row_gets_no_verdict(either, target):
    row = plain(either.explain(dict.fromkeys(FEATURES)).reason_codes(target=target, flat=True))
    assert [row[name] for name in ("target", "worth", "reason_1_feature")] == [[None]] * 3
    assert (row["REASON_CODE"], row["flags"], row["sentence"]) == (
        ["[]"],
        ["blank"],
        ["No verdict: the row is blank."],
    )


@pytest.mark.parametrize("engine", ["smoothed", "LIDE"])
@pytest.mark.parametrize("respell", [str.upper, " {} ".format])
def test_respelt_values_match_though_the_pool_holds_other_spellings(tmp_path, engine, respell):
    df = FITTED_ROWS.copy()
    df.loc[:2, "employer"] = "firm a"
    fitted = Explainer(engine).fit(df, target_cols="decision", id_col="applicant")
    fitted.save(tmp_path / "fit.xaio")
    explainer = Explainer.load(tmp_path / "fit.xaio")
    assert explainer.explain(df).values.tobytes() == fitted.explain().values.tobytes()
    respelt = TONIGHT.assign(**{name: TONIGHT[name].map(respell) for name in ("employer", "housing")})
    assert explainer.explain(respelt).values.tobytes() == explainer.explain(TONIGHT).values.tobytes()


@pytest.mark.parametrize("name", ["tonight.csv", "tonight.parquet"])
def test_apply_matches_respelt_values_and_headers(tmp_path, name):
    respelt = TONIGHT.assign(employer=TONIGHT["employer"].str.upper() + " ").rename(columns=str.upper)
    assert plain(apply(tmp_path, respelt, name=name)[1]) == plain(apply(tmp_path, TONIGHT)[1])


@pytest.mark.parametrize("odd", ["045000", "42,5", "4.2.8", "1.234,50", "forty", "2020-03-15"])
@pytest.mark.parametrize("spell", ["{:,.2f}".format, "${:,.0f}".format, "{:,.0f}".format, "{:.0f}".format])
@pytest.mark.slow
def test_one_odd_cell_affects_only_its_row(explainer, tmp_path, odd, spell):
    df = TONIGHT.assign(income=TONIGHT["income"].map(spell))
    expected = plain(explainer.explain(TONIGHT[1:]).reason_codes())
    df.loc[0, "income"] = odd
    for reasons in (explainer.explain(df).reason_codes(), apply(tmp_path, df)[1]):
        assert plain(reasons[1:]) == expected
        assert ("income" in reasons["flags"][0]) == (odd != "045000")


def test_unclear_cells_are_judged_over_the_whole_feed(explainer):
    df = TONIGHT.astype({"debt": str})
    df.loc[:4, "debt"] = "0,25"
    expected = plain(explainer.explain(df).reason_codes())
    assert expected["flags"][0] == "debt: unseen"
    explainer.reading = replace(explainer.reading, marks=["."])
    assert plain(explainer.explain(cut_up(df, [0, 5, 1000])).reason_codes().compute()) == expected
    with pytest.raises(BrokenFeedError, match="'debt' holds '0,25', but its decimal mark"):
        explainer.explain(df[:5])


@pytest.mark.parametrize("lost", [1, 2, 3, 4, 12, 30])
def test_a_file_cut_in_its_last_row(tmp_path, capsys, lost):
    status, written = apply(tmp_path, CSV[:-lost])
    printed = capsys.readouterr()
    if lost == 1:
        assert plain(written) == plain(apply(tmp_path, CSV)[1])
        assert "Row 1001 stops at" in printed.out
    else:
        assert (status, written) == (1, None)
        assert "cut off: its last row, row 1001" in printed.err


@pytest.mark.parametrize("trailer", ["TRAILER,1000\n", "1000 rows", "\nEOF\n", "Sent by LOS v2\n(1000 rows)\n"])
def test_a_short_trailer_is_asked_about(tmp_path, capsys, trailer):
    count = len(trailer.strip().splitlines())
    assert apply(tmp_path, CSV + trailer) == (1, None)
    assert f"--skip-last {count}." in capsys.readouterr().err
    assert plain(apply(tmp_path, CSV + trailer, "--skip-last", count)[1]) == plain(apply(tmp_path, CSV)[1])


def test_a_total_is_skipped_and_named(tmp_path, capsys):
    _, written = apply(tmp_path, f"{CSV}Gesamt,{TONIGHT['score'].sum()},{TONIGHT['income'].sum()},,,,,,\n")
    assert "Skipped a total: 'Gesamt " in capsys.readouterr().out
    assert plain(written) == plain(apply(tmp_path, CSV)[1])


def test_an_odd_last_applicant_is_no_trailer(tmp_path):
    assert apply(tmp_path, CSV + "A9,,,,,,,,\n")[1]["flags"].iloc[-1] == "blank"
    assert apply(tmp_path, CSV + "Total,700,50000,0.2,own,Firm A,True,male,36\n")[1]["id"].iloc[-1] == "Total"
    assert apply(tmp_path, CSV + "A1-999,541,30000,0.4\n") == (1, None)
    assert len(apply(tmp_path, TONIGHT[:0].to_csv(index=False) + "TOTAL,0\n", "--skip-last", 1)[1]) == 0
    ragged = CSV.replace(",36\n", "\n", 5) + "A9,700,50000,0.2,own,Firm A,True,male\n"
    assert apply(tmp_path, ragged)[1]["flags"].iloc[-1] == "term: missing"


@pytest.mark.parametrize("rows", [5, 1000])
def test_a_tail_of_zero_bytes(tmp_path, capsys, rows):
    assert apply(tmp_path, TONIGHT[:rows].to_csv(index=False)[:-9] + "\0" * 4096) == (1, None)
    assert f"Line {rows + 1} contains NUL bytes" in capsys.readouterr().err


def test_the_id_column(explainer, tmp_path, capsys):
    ids = TONIGHT["applicant"].tolist()
    for df in (TONIGHT.rename(columns=str.upper), TONIGHT.set_index("applicant")):
        assert explainer.explain(df).reason_codes()["id"].tolist() == ids
    renamed = TONIGHT.rename(columns={"applicant": "ref"})
    for rows in (renamed, cut_up(renamed, [0, 1000])):
        with pytest.raises(ValueError, match=r"id column 'applicant' is not among.*id_col="):
            explainer.explain(rows).reason_codes()
    assert explainer.explain(renamed, id_col="ref").ids.tolist() == ids
    assert explainer.explain(renamed, id_col=False).ids.tolist() == list(range(1000))
    assert apply(tmp_path, renamed) == (1, None)
    assert "--id" in capsys.readouterr().err
    assert apply(tmp_path, renamed, "--id", "REF")[1]["id"].tolist() == ids
    assert apply(tmp_path, renamed, "--number-rows")[1]["id"].tolist() == list(range(1000))


STALLING = """
import os, sys, time
from xaio_gpu.cli import main

def stall(descriptor):
    print("written", flush=True)
    time.sleep(60)

os.fsync = stall
sys.exit(main())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("how", ["SIGTERM", "SIGKILL"])
@pytest.mark.slow
def test_a_run_that_is_stopped_leaves_nothing_for_long(tmp_path, how):
    (tmp_path / "in.csv").write_text(CSV)
    arguments = ["apply", saved(tmp_path), tmp_path / "in.csv", "--out", tmp_path / "stopped.csv"]
    command = [sys.executable, "-c", STALLING, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[1]) as process:
        assert process.stdout.readline() == b"written\n"
        assert apply(tmp_path, CSV)[0] == 0
        assert list(tmp_path.glob(".xaio-gpu-*/files/stopped.csv")), "another run must leave a live one alone"
        process.send_signal(getattr(signal, how))
    assert process.returncode in (128 + signal.SIGTERM, -signal.SIGKILL)
    assert len(list(tmp_path.glob(".*"))) == (how == "SIGKILL")
    assert apply(tmp_path, CSV)[0] == 0
    assert not [*tmp_path.glob(".*"), *tmp_path.glob("stopped*")]


def test_a_failed_write_names_its_path(tmp_path, monkeypatch, capsys):
    def disk_is_full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("pyarrow.parquet.ParquetWriter", disk_is_full)
    assert apply(tmp_path, CSV, "--report", tmp_path / "report.html") == (1, None)
    assert f"Cannot write {tmp_path / 'out.parquet'}: No space" in capsys.readouterr().err
    assert not (tmp_path / "report.html").exists()

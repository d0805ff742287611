"""One table gives the same values as a frame, as a file, and as a file of new rows."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, Fairness
from xaio_gpu.cli import main

from .work_sizes import feeds_read_in_chunks_of

ROWS = 120
STEPS = np.arange(ROWS)
AMBIGUOUS = [f"{1 + step % 3},{100 + step}" for step in STEPS]
WITH_COMMA = [f"{step % 30},5" for step in STEPS]
WITH_POINT = [f"{step % 30}.5" for step in STEPS]
CLASSES = ["no", "yes", "yes"] * (ROWS // 3)


def run(*words):
    return main([*map(str, words), "--backend", "numpy"])


def fit_frame(df, **options):
    return Explainer("LIDE", backend="numpy").fit(df, target_cols=options.pop("target_cols", "y"), **options)


def fit_file(df, folder, *options):
    df.to_csv(folder / "table.csv", sep=";", index=False)
    saved = folder / "fit.xaio"
    assert run("explain", folder / "table.csv", "--target", "y", "--engine", "LIDE", "--save", saved, *options) == 0
    return Explainer.load(saved)


def mark_of(explainer, name):
    return explainer.reading.spelling_of(name).decimal


@pytest.mark.parametrize(("feature", "mark"), [(WITH_COMMA, ","), (["3,5", "4,5"] * 60, ","), (WITH_POINT, ".")])
def test_a_target_takes_the_mark_of_a_feature(feature, mark, tmp_path):
    df = pd.DataFrame({"x": feature, "y": AMBIGUOUS})
    from_frame, from_file = fit_frame(df), fit_file(df, tmp_path)
    assert mark_of(from_frame, "y") == mark
    assert from_frame.target == from_file.target
    assert from_frame.target.low == (1.1 if mark == "," else 1100)


def test_a_target_takes_the_mark_of_a_feature_on_dask():
    frames = pytest.importorskip("dask.dataframe")
    df = pd.DataFrame({"x": WITH_COMMA, "y": AMBIGUOUS})
    assert fit_frame(frames.from_pandas(df, npartitions=3)).target.low == 1.1


def test_a_target_between_two_marks_is_refused():
    with pytest.raises(ValueError, match="nothing settles whether a point or a comma"):
        fit_frame(pd.DataFrame({"x": WITH_COMMA, "z": WITH_POINT, "y": AMBIGUOUS}))


@pytest.mark.parametrize(
    ("role", "written", "meant"),
    [
        ("weight", ["1,100", "2,500", "7"], [1.1, 2.5, 7]),
        ("weight", ["1,5", "2,5", "7"], [1.5, 2.5, 7]),
        ("count", ["1.000", "2.000", "7"], [1000, 2000, 7]),
    ],
)
def test_counts_and_weights_take_the_mark_of_a_feature(role, written, meant, tmp_path):
    df = pd.DataFrame({"x": WITH_COMMA, "n": written * 40, "y": CLASSES})
    expected = fit_frame(df.assign(n=meant * 40), **{f"{role}_col": "n"}).explain(df[["x"]]).values
    for explainer in fit_frame(df, **{f"{role}_col": "n"}), fit_file(df, tmp_path, f"--{role}", "n"):
        np.testing.assert_array_equal(explainer.explain(df).values, expected)


def test_columns_of_probabilities_show_their_mark():
    df = pd.DataFrame({"x": [0, 1] * 60, "a": ["0,25", "1,000"] * 60, "b": ["0,75", "0,000"] * 60})
    numbers = df.assign(a=[0.25, 1] * 60, b=[0.75, 0] * 60)
    written, meant = (fit_frame(table, target_cols=["a", "b"]).explain().values for table in (df, numbers))
    np.testing.assert_array_equal(written, meant)


@pytest.mark.parametrize(("shown_by", "options"), [("y", {}), ("n", {"weight_col": "n"})])
def test_a_feature_takes_the_mark_of_the_target_or_the_weight(shown_by, options, tmp_path):
    df = pd.DataFrame({"x": AMBIGUOUS, "y": CLASSES} | {shown_by: WITH_COMMA})
    from_frame = fit_frame(df, **options)
    from_file = fit_file(df, tmp_path, *(["--weight", "n"] if options else []))
    assert mark_of(from_frame, "x") == ","
    assert from_frame.codebook[0].edges == from_file.codebook[0].edges


def test_a_files_respelt_numbers_are_not_settled_again(tmp_path):
    """A word keeps x as text, now with points. Its two spellings of a number keep z as text with commas."""
    df = pd.DataFrame({"x": AMBIGUOUS, "z": ["3,1", "3,10", "4,5", "4,5"] * 30, "y": CLASSES})
    df.loc[60, "x"] = "unknown"
    (coding,) = [coding for coding in fit_file(df, tmp_path).codebook if coding.name == "x"]
    assert max(edge.value for edge in coding.edges) < 4


def applied(folder, source, *options):
    """Return the features and pushes that `apply` writes. The other columns quote the cells as they are spelt."""
    out = folder / "out.csv"
    assert run("apply", folder / "fit.xaio", source, "--out", out, "--flat", *options) == 0
    return pd.read_csv(out).filter(regex="_(feature|push)$")


def written_plainly(df, folder):
    df.to_csv(folder / "plain.csv", index=False)
    return folder / "plain.csv"


@pytest.fixture
def short_chunks():
    with feeds_read_in_chunks_of(8):
        yield


DAYS = pd.date_range("2020-01-01", periods=ROWS)
DATED = pd.DataFrame(
    {"long": DAYS.strftime("%d/%m/%Y"), "short": DAYS[::-1].strftime("%y-%m-%d"), "y": STEPS % 50 > 20}
)


@pytest.mark.usefixtures("short_chunks")
@pytest.mark.parametrize("on_dask", [False, True])
def test_year_first_spares_four_digit_years_in_new_rows_too(on_dask, tmp_path):
    from_file = fit_file(DATED, tmp_path, "--dates", "year-first")
    from_frame = fit_frame(DATED, spelling={"dates": "year-first"})
    assert from_file.reading.orders == from_frame.reading.orders == {"long": "day-first", "short": "year-first"}
    plain = written_plainly(DATED.assign(long=DAYS, short=DAYS[::-1]), tmp_path)
    expected = applied(tmp_path, plain)
    source = tmp_path / "table.csv"
    if on_dask:
        pytest.importorskip("dask.dataframe")
        source = tmp_path / "parts"
        source.mkdir()
        DATED[:10].to_parquet(source / "0.parquet")
        DATED[10:].to_parquet(source / "1.parquet")
        out = tmp_path / "out"
        assert run("apply", tmp_path / "fit.xaio", source, "--out", out, "--flat", "--dates", "year-first") == 0
        pushes = pd.read_parquet(out)["reason_1_push"].to_numpy(float)
        np.testing.assert_allclose(pushes, expected["reason_1_push"], atol=1e-4)
    else:
        pd.testing.assert_frame_equal(applied(tmp_path, source, "--dates", "year-first"), expected)


@pytest.mark.usefixtures("short_chunks")
def test_year_first_still_overturns_the_fits_order(tmp_path):
    fit_file(DATED[["long", "y"]], tmp_path)
    expected = applied(tmp_path, tmp_path / "table.csv")
    source = written_plainly(pd.DataFrame({"long": DAYS.strftime("%y-%m-%d"), "y": DATED["y"]}), tmp_path)
    pd.testing.assert_frame_equal(applied(tmp_path, source, "--dates", "year-first"), expected)


AMOUNTS = 1 + 50 * STEPS
THOUSANDS = [f"{amount:,}" for amount in AMOUNTS]
HALVES = STEPS % 30 + 0.5


@pytest.mark.usefixtures("short_chunks")
@pytest.mark.parametrize(
    ("others", "from_frame"),
    [({}, False), ({"c": WITH_COMMA}, False), ({"c": WITH_COMMA}, True), ({"c": WITH_COMMA, "p": WITH_POINT}, False)],
)
def test_a_fitted_file_with_thousands_is_read_alike_as_new_rows(others, from_frame, tmp_path):
    df = pd.DataFrame({"x": THOUSANDS, **others, "y": STEPS % 50 > 20})
    fit_file(df, tmp_path)
    if from_frame:
        fit_frame(df).save(tmp_path / "fit.xaio")
    plain = written_plainly(df.assign(x=AMOUNTS, **dict.fromkeys(others, HALVES)), tmp_path)
    pd.testing.assert_frame_equal(applied(tmp_path, tmp_path / "table.csv"), applied(tmp_path, plain))


@pytest.mark.usefixtures("short_chunks")
def test_a_mark_that_only_the_last_row_shows_holds_for_the_first_chunk(tmp_path):
    df = pd.DataFrame({"x": [*AMBIGUOUS[:-1], "2,5"], "p": WITH_POINT, "y": CLASSES})
    fit_file(df, tmp_path)
    plain = written_plainly(df.assign(x=df["x"].str.replace(",", ".")), tmp_path)
    expected = applied(tmp_path, plain, "--decimal", ".")
    pd.testing.assert_frame_equal(applied(tmp_path, tmp_path / "table.csv"), expected)


def test_a_batch_that_looks_like_thousands_keeps_the_fits_comma(tmp_path):
    written = [text if step % 2 else "2" for step, text in enumerate(AMBIGUOUS)]
    fit_file(pd.DataFrame({"x": [*written[:-1], "2,5"], "y": CLASSES}), tmp_path)
    batch = pd.DataFrame({"x": written, "y": CLASSES})
    batch.to_csv(tmp_path / "batch.csv", sep=";", index=False)
    plain = written_plainly(batch.assign(x=batch["x"].str.replace(",", ".")), tmp_path)
    expected = applied(tmp_path, plain, "--decimal", ".")
    pd.testing.assert_frame_equal(applied(tmp_path, tmp_path / "batch.csv"), expected)


def test_a_file_from_another_locale_still_lends_its_mark(tmp_path):
    df = pd.DataFrame({"x": THOUSANDS, "p": WITH_POINT, "y": STEPS % 50 > 20})
    fit_file(df, tmp_path)
    df.assign(x=df["x"].str.replace(",", "."), p=WITH_COMMA).to_csv(tmp_path / "german.csv", sep=";", index=False)
    expected = applied(tmp_path, tmp_path / "table.csv")
    pd.testing.assert_frame_equal(applied(tmp_path, tmp_path / "german.csv"), expected)


def test_a_count_that_the_fit_had_as_numbers_takes_the_files_mark(tmp_path, capsys):
    df = pd.DataFrame({"x": WITH_COMMA, "n": 1000, "y": CLASSES})
    fit_frame(df, count_col="n").save(tmp_path / "fit.xaio")
    applied(tmp_path, written_plainly(df.assign(n="1.100"), tmp_path))
    assert "n is read with the decimal mark ','" in "".join(capsys.readouterr())


@pytest.mark.parametrize("column", ["weight", "score", "size"])
def test_an_audit_takes_the_mark_of_a_feature(column):
    def groups(df):
        audit = Fairness(backend="numpy").fit(df, ["size"], None, "score", threshold=2.5, weight_col="weight")
        return audit.groups

    amounts = np.array([float(text.replace(",", ".")) for text in AMBIGUOUS])
    df = pd.DataFrame({"x": WITH_COMMA, "weight": amounts, "score": amounts, "size": amounts})
    pd.testing.assert_frame_equal(groups(df.assign(**{column: AMBIGUOUS})), groups(df))

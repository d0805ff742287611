"""A value keeps its type and every digit, from a Parquet file, a folder, a workbook or a CSV file to the output."""

import datetime
import json
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from xaio_gpu import Explainer, shap_explain
from xaio_gpu.cli import main

from .helpers import by_default, labels_of

pytestmark = pytest.mark.old_versions

X = np.random.default_rng(0).integers(0, 300, 600)
Y = (X >= 150) * 1
IDS = [None, *range(2**60 + 1, 2**60 + 600)]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with the saved `fit` of X. Returns its JSON, or its error."""
    monkeypatch.chdir(tmp_path)
    by_default({"x": X, "y": Y}).save("fit")

    def command(words):
        status = main([*words.split(), "--json", "--backend", "numpy"])
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return command


def write_folder(*tables, names=None):
    pytest.importorskip("dask.dataframe")
    for name, table in zip(names or [f"part.{n}" for n in range(len(tables))], tables, strict=True):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(table), Path("in", name), row_group_size=100)


def test_a_folder_gives_the_rows_of_one_file(run):
    table = pa.table({"id": IDS, "x": X, "note": [None] * 50 + ["a", "b"] * 275, "items": [[1, 2]] * 600})
    parts = [table[start : start + 50] for start in range(0, 600, 50)]
    write_folder(parts[0].set_column(2, "note", pa.nulls(50)), *parts[1:], table[:0])
    pq.write_table(table, "in.parquet")
    for options in ("--keep note items", "--number-rows"):
        run(f"apply fit in.parquet --out out.parquet {options}")
        run(f"apply fit in --out out{options[2]} {options}")
        written = pq.read_table(sorted(Path(f"out{options[2]}").iterdir(), key=lambda path: int(path.stem[5:])))
        assert written.to_pydict() == pq.read_table("out.parquet").to_pydict()
    assert set(pq.read_table("outk")["id"].to_pylist()) == set(IDS)


@pytest.mark.parametrize("lacking", [0, 1])
def test_a_column_that_only_some_files_have_is_named(lacking, run):
    write_folder(*({"x": X, "y": Y} | ({} if part == lacking else {"income": X}) for part in range(2)))
    assert f"part.{lacking} lacks the columns ['income']" in run("explain in --target y")
    assert run("explain in --target y --exclude income")["ranking"][0]["feature"] == "x"


def test_the_keys_of_subfolders_lose_nothing(run):
    names = ["zip=00501/year=2024/a", "zip=a%20b/year=__HIVE_DEFAULT_PARTITION__/a"]
    write_folder({"x": X}, {"x": X}, names=names)
    run("apply fit in --out out --keep zip year")
    assert pq.read_table("out").select(["zip", "year"]).take([0, 600]).to_pylist() == [
        {"zip": "00501", "year": 2024},
        {"zip": "a b", "year": None},
    ]


@pytest.mark.parametrize("name", ["id", "customer"])
@pytest.mark.parametrize("ids", [pd.RangeIndex(1000, 2200, 2), pd.Index(np.arange(600) ** 2)], ids=["range", "stored"])
def test_a_saved_index_gives_the_ids(name, ids, run):
    df = pd.DataFrame({"x": X, "y": Y}, ids.rename(name))
    df.to_parquet("in.parquet")
    write_folder(*map(pa.Table.from_pandas, (df[:100], df[100:])))
    run("apply fit in.parquet --out out.parquet")
    run("apply fit in --out out")
    run("explain in.parquet --target y --out tables --format parquet")
    for written in ("out.parquet", "out", "tables/local_reliability.parquet"):
        assert pq.read_table(written)["id"].to_pylist() == ids.tolist()


DAYS = [datetime.datetime(2020, 1, 1) + datetime.timedelta(int(day)) for day in X]
ENDLESS = [datetime.datetime.max if row % 9 == 0 else day for row, day in enumerate(DAYS)]
TEXTS = [f"v{value // 50}" for value in X]
TYPES = {
    "string_view": lambda: pa.array(TEXTS, pa.string_view()),
    "dictionary of views": lambda: pa.DictionaryArray.from_arrays(X // 50, pa.array(list("abcdef"), pa.string_view())),
    "decimal32": lambda: pa.array([Decimal(int(value)) / 4 for value in X], pa.decimal32(8, 2)),
    "decimal256": lambda: pa.array([Decimal(int(value)) / 4 for value in X], pa.decimal256(50, 2)),
    "float16": lambda: pa.array(X.astype(np.float16)),
    "uint64": lambda: pa.array(X.astype(np.uint64)),
    "period": lambda: pa.array(pd.period_range("2000-01", periods=300, freq="M")[X].array),
    "interval": lambda: pa.array(pd.interval_range(0, 6)[X // 50].array),
    "date": lambda: pa.array([day.date() for day in DAYS]),
    "time": lambda: pa.array([datetime.time(int(value) // 60, int(value) % 60) for value in X]),
    "duration": lambda: pa.array(X, pa.duration("s")),
    "binary": lambda: pa.array([text.encode() for text in TEXTS]),
    "endless": lambda: pa.array(ENDLESS, pa.timestamp("us")),
    "endless with a zone": lambda: pa.array(ENDLESS, pa.timestamp("us", "Europe/Berlin")),
}


@pytest.mark.parametrize("kind", TYPES)
def test_apply_takes_the_types_that_explain_takes(kind, run):
    column = TYPES[kind]()
    table = pa.table({"id": pa.array(map(str, range(600)), pa.string_view()), "x": column, "y": Y})
    least = 0.7 if "endless" in kind else 0.85  # Those hide a ninth of the days.
    assert by_default(table).fidelity > least
    try:
        pq.write_table(table, "in.parquet")
    except pa.ArrowNotImplementedError:
        assert kind in ("dictionary of views", "decimal32")  # Some versions of Arrow write no such file.
        return
    assert run("explain in.parquet --target y --save fit")["fidelity"] > least
    for out in ("out.csv", "out.parquet"):
        assert run(f"apply fit in.parquet --out {out} --flat --keep x")["flagged_rows"] == 0
    if "endless" in kind:
        assert not any("25340" in label for label in labels_of(Explainer.load("fit"), "x"))
    else:
        assert pq.read_table("out.parquet")["x"].to_pylist() == pq.read_table("in.parquet")["x"].to_pylist()


def test_a_dictionary_is_not_expanded():
    codes = pa.array(np.arange(600_000) % 3, pa.int8())
    column = pa.DictionaryArray.from_arrays(codes, pa.array([letter * 4000 for letter in "cab"]))
    explainer = Explainer("LIDE").fit(pa.table({"x": column, "y": codes}), target_cols="y")
    assert [label[0] for label in labels_of(explainer, "x")] == ["a", "b", "c"]


def test_polars_objects_and_wide_integers():
    pl = pytest.importorskip("polars")
    for column, plain in ((pl.Series(TEXTS, dtype=pl.Object), TEXTS), (pl.Series(X).cast(pl.Int128), X)):
        assert by_default(pl.DataFrame({"x": column, "y": Y})).fit_id == by_default({"x": plain, "y": Y}).fit_id


def test_a_forest_on_rows_with_gaps():
    pytest.importorskip("shap")
    rows = pd.DataFrame({"x": np.where(np.arange(600) % 7, X, np.nan), "z": X % 5})
    forest = pytest.importorskip("sklearn.ensemble").RandomForestClassifier(5, random_state=0).fit(rows, Y)
    explanation = shap_explain(forest, rows)
    assert explanation.base_values + explanation.values.sum(axis=1) == pytest.approx(forest.predict_proba(rows))


def workbook(**columns):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [list(columns), *zip(*(pd.Series(cells).tolist() for cells in columns.values()), strict=True)]:
        book.active.append(row)
    return book


@pytest.mark.parametrize("odd_cell", [2.758, "n/a", "2,758", "unknown"])
def test_a_workbooks_numbers_are_not_read_as_text(odd_cell, run):
    density = [odd_cell, *np.round(1.001 + X[1:] / 100, 3).tolist()]
    workbook(id=X + 1000, x=density, price=[f"{value % 7},5" for value in X], y=Y).save("in.xlsx")
    run("explain in.xlsx --target y --save fit")
    assert labels_of(Explainer.load("fit"), "x")[:2] == ["<2.5", ">=2.5"]
    assert run("apply fit in.xlsx --out out.parquet --keep x")["rows"] == 600
    written = pq.read_table("out.parquet")
    assert written["id"].to_pylist() == (X + 1000).tolist()
    assert written["target"].to_pylist() == list(map(str, Y))
    assert written["x"].to_pylist()[1:] == [value if odd_cell == 2.758 else str(value) for value in density[1:]]


@pytest.mark.parametrize("year", [1900, 1904])
def test_long_durations_in_either_calendar(year, run):
    book = workbook(hours=X / 150, y=Y)
    book.epoch = datetime.datetime(1904, 1, 1) if year == 1904 else book.epoch
    for (cell,) in book.active["A2:A601"]:
        cell.number_format = "h:mm"
    book.save("in.xlsx")
    assert run("explain in.xlsx --target y")["preparation"][0]["detail"] == "<1 days, >=1 days"


def test_a_hidden_sheet_is_read_only_by_name(run):
    book = workbook(x=X, y=Y)
    hidden = book.copy_worksheet(book.active)
    hidden.title, hidden.sheet_state, hidden["C1"] = "old", "veryHidden", "z"
    book.save("in.xlsx")
    assert run("explain in.xlsx --target y")["fit_id"] == Explainer.load("fit").fit_id
    assert "Only the hidden sheet 'old' has a column 'z'" in run("explain in.xlsx --target z")
    assert len(run("explain in.xlsx --target y --sheet old")["preparation"]) == 3


NOTES = [
    "Hello,\nthe parcel was late, wet, torn, and open.\nRegards",
    'split at, ",", then',
    ' "a',
    'b",\r\n',
    "\\",
    '\\"',
]


@pytest.mark.parametrize("seed", range(6))
def test_a_valid_csv_file_is_neither_refused_nor_altered(seed, run):
    rng = np.random.default_rng(seed)
    scrambled = ["a" + "".join(rng.choice(list(' ",;\n\\a'), 12)) for _ in range(590)]
    df = pd.DataFrame({"x": X, "note": [*NOTES, "long " * 40_000, *scrambled, *NOTES[:3]], "y": Y})
    df = df.sample(frac=1, random_state=seed) if seed else df
    df.to_csv("in.csv", index=False, sep=",;"[seed % 2], quoting=int(seed > 3), lineterminator="\r\n")
    assert "fit_id" in run("explain in.csv --target y --exclude note")
    run("apply fit in.csv --out out.parquet --keep note")
    assert pq.read_table("out.parquet")["note"].to_pylist() == df["note"].tolist()


def test_a_file_with_only_a_header(run):
    Path("in.csv").write_text("x\n")
    assert run("apply fit in.csv --out out.csv")["rows"] == 0


def test_an_archive_of_several_files_is_asked_about(run):
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.writestr("a.csv", "x\n1\n")
        archive.writestr("b.csv", "x\n2\n")
    assert "holds 2 files" in run("apply fit in.zip --out out.csv")


def test_a_users_words_in_an_error_stay_as_they_are(run):
    pd.DataFrame({"avg_min_rows": 1, "x": X, "y": Y}).to_csv("in.csv", index=False)
    message = run("explain in.csv --target y --always-include avg_min_rows")
    assert "Column 'avg_min_rows' is constant" in message
    assert message.endswith("Remove it from --always-include.\n")

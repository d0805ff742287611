"""Headers, row labels, preambles, encodings, workbooks and margins. `explain`, `apply` and the library agree."""

import csv
import datetime
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, compare_importances
from xaio_gpu.cli import main

from . import work_sizes
from .helpers import customers

pytestmark = pytest.mark.old_versions

SMALL = pd.DataFrame({"plan": ["a", "b"] * 20, "k": [1, 1, 2, 2] * 10, "y": ["no", "yes"] * 20})
CSV = SMALL.to_csv(index=False)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def explain(capsys):
    def command(file, target="y", *options):
        status = main(["explain", file, "--target", target, "--json", "--save", "fit", *options])
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return command


@pytest.fixture
def apply(capsys):
    def command(file):
        assert main(["apply", "fit", file, "--out", "out.parquet"]) == 0, capsys.readouterr().err
        capsys.readouterr()
        return pd.read_parquet("out.parquet")

    return command


def written(content, name="t.csv", encoding="utf-8"):
    with open(name, "w", encoding=encoding, newline="") as file:
        file.write(content)
    return name


def ranking(found):
    return [(row["feature"], row["importance"]) for row in found["ranking"]]


def preparation_of(found):
    return {row["column"]: row for row in found["preparation"]}


AS_R = {"index_label": False, "quoting": csv.QUOTE_NONNUMERIC}
SAME_TABLE = {
    "pandas' index": SMALL.to_csv(),
    "a filtered index": SMALL.set_axis(np.argsort(SMALL["y"].to_numpy(), kind="stable").argsort() ** 2).to_csv(),
    "an index twice over": SMALL.set_axis([*range(25), *range(15)]).to_csv(),
    "an index saved twice": SMALL.reset_index(names="Unnamed: 0").to_csv(),
    "an index that starts again and again": SMALL.set_axis([0, 1] * 20).to_csv(),
    "subtotals": CSV.replace("b,2,yes\n", "b,2,yes\nb Total,6,\n", 2) + "Grand Total,60,\n",
    "a second part under a title": CSV.replace("b,2,yes\n", "b,2,yes\n\nSecond part\nplan,k,y\n", 1),
    "write.table with tabs": SMALL.to_csv(sep="\t", index_label=False),
    "write.table": SMALL.set_axis([f"row {n}" for n in range(40)]).to_csv(sep=" ", **AS_R),
    "aligned": SMALL.to_string(index=False) + "\n",
    "comments": "# a note\n" * 120 + CSV,
    "comments that name the columns": "# columns: plan, y, k\n#\n" * 3 + CSV,
    "a preamble of prose": 'Made by "us, with care, and so on\n' * 3001 + "\n" + CSV,
    "a preamble of settings": "".join(f"setting {n},{n}\n" for n in range(300)) + "target,y\n" + CSV,
    "sep=": "sep=;\n" + SMALL.to_csv(index=False, sep=";"),
    "labels typed in other ways": CSV.replace("a,1,no", "ａ,1,No.", 3),
}


@pytest.mark.parametrize("kind", SAME_TABLE)
def test_the_same_table(kind, explain, apply):
    expected = explain(written(CSV))
    reasons = apply("t.csv")
    found = explain(written(SAME_TABLE[kind]))
    assert ranking(found) == ranking(expected) == [("plan", 0.5), ("k", 0.0)]
    assert found["fit_id"] == expected["fit_id"]
    assert apply("t.csv").equals(reasons)


WITH_MARGINS = {  # with so many rows that are not data at the start, and at the end
    "units and a total": (CSV.replace("\n", "\n,(EUR),\n", 1) + "Total,60,\n", 1, 0),
    "dashes": (CSV.replace("\n", "\n,-,\n----,-,--\n", 1), 2, 0),
    "descriptions": (CSV.replace("\n", "\nThe plan,How many,Did they leave\n", 1), 1, 0),
    "a summary": (CSV + "Total,60,20\nAverage,1.5,0.5\n", 0, 2),
}


@pytest.mark.parametrize(("text", "first", "last"), WITH_MARGINS.values(), ids=WITH_MARGINS)
def test_the_same_table_once_its_odd_rows_are_named(text, first, last, explain):
    option = f"--skip-first {first}" if first else f"--skip-last {last}"
    assert option in explain(written(text))
    assert explain("t.csv", "y", *option.split())["fit_id"] == explain(written(CSV))["fit_id"]


@pytest.mark.parametrize("options", [{}, {"index_label": False}])
def test_row_labels_beside_just_one_feature(options, explain):
    assert ranking(explain(written(SMALL[["plan", "y"]].to_csv(**options)))) == [("plan", 0.5)]


def test_row_labels_are_no_feature_anywhere_unless_named(explain):
    SMALL.sort_values("y").set_axis(np.arange(40) ** 2).to_csv("t.csv")
    df = pd.read_csv("t.csv")
    assert Explainer().fit(df, target_cols="y").explain().feature_names == ["plan", "k"]
    assert "Unnamed: 0" in dict(ranking(explain("t.csv", "y", "--features", "column 1,k")))
    df.set_index("Unnamed: 0").rename_axis(None).to_parquet("t.parquet")
    assert ranking(explain("t.parquet")) == [("plan", 0.5), ("k", 0.0)]
    pytest.importorskip("shap")
    assert set(compare_importances(df, "y").importances["feature"]) == {"plan", "k"}


def test_a_nameless_first_column_of_categories_is_a_feature(explain):
    assert ranking(explain(written(CSV.removeprefix("plan"))))[0] == ("Unnamed: 0", 0.5)


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", " "])
def test_no_header(separator, explain, apply):
    file = written(CSV.partition("\n")[2].replace(",", separator), "t.data")
    assert "no header, so its columns are 'column 1' to 'column 3'" in explain(file, "no")
    assert ranking(explain(file, "column 3")) == [("column 1", 0.5), ("column 2", 0.0)]
    reasons = apply(file)["REASON_CODE"].tolist()
    assert len(reasons) == 40
    frame = pd.read_csv(file, header=None, sep=separator[0])
    assert Explainer.load("fit").explain(frame).reason_codes()["REASON_CODE"].tolist() == reasons


def test_a_header_is_not_taken_for_data(explain):
    assert "The columns are 'plan', 'k', 'y'" in explain(written(CSV), "column 3")
    assert "Did you mean 'plan'" in explain(written(SMALL[["plan", "y"]].to_csv()), "plann")
    years = SMALL.assign(plan=[3, 4] * 20, y=[0, 1] * 20).set_axis([2019, 2020, 1], axis=1)
    assert ranking(explain(written(years.to_csv(index=False)), "1"))[0] == ("2019", 0.5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_decides(encoding, explain):
    file = written("\ufeff" + CSV.replace("plan", "plän").replace(",", "\t"), "t.txt", encoding)
    assert ranking(explain(file))[0] == ranking(explain(file, "y", "--encoding", "latin-1"))[0] == ("plän", 0.5)


def test_a_comma_in_a_comma_separated_number_marks_thousands(explain):
    df = SMALL.assign(k=["6,718", "8", "12,426", "950"] * 10)
    explain(written(df.to_csv(index=False)))
    assert Explainer.load("fit").levels()["k"].labels == ["8", "950", "6718", "12426"]
    assert "--decimal" in explain(written(df.to_csv(index=False, sep=";")))


@work_sizes.files_read_in_chunks_of(rows=110)
def test_a_rare_last_row_is_data(explain, apply):
    df = pd.DataFrame({"y": ["odd"] + ["no", "yes"] * 200 + ["odd"], "x": np.linspace(0, 1, 402)})
    assert explain(written(df.to_csv(index=False)))["notes"] == []
    assert len(apply("t.csv")) == 402
    explain(written(SMALL.assign(plan=["Average", "Good"] * 20).to_csv(index=False)))
    assert len(apply(written("plan,k\nAverage,1\n"))) == 1


def test_merged_cells(explain):
    openpyxl = pytest.importorskip("openpyxl")
    df = pd.DataFrame({"region": ["north"] * 50 + ["south"] * 50, "size": [1, 2] * 50, "y": ["yes"] * 50 + ["no"] * 50})
    df.set_index(["region", "size"]).to_excel("t.xlsx", startrow=150, startcol=2)
    book = openpyxl.load_workbook("t.xlsx")
    for cells, note in (("C1:E2", "A title"), ("C253:E255", "A long note on the source")):
        book.active[cells.partition(":")[0]] = note
        book.active.merge_cells(cells)
    book.save("t.xlsx")
    found = explain("t.xlsx")
    assert ranking(found) == [("region", 0.5), ("size", 0.0)]
    assert found["fit_id"] == Explainer().fit(df, target_cols="y").fit_id


def test_merged_cells_in_ods(explain):
    def row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    def cell(value, rows=1):
        kind = f'table:number-rows-spanned="{rows}" office:value-type="string"'
        return f"<table:table-cell {kind}><text:p>{value}</text:p></table:table-cell>"

    rows = [row(cell("y"), cell("region"))]
    for region, answer in (("north", "yes"), ("south", "no")):
        rows += [row(cell(answer), cell(region, 20)), *[row(cell(answer), "<table:covered-table-cell/>")] * 19]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    body = f'<office:body><office:spreadsheet><table:table table:name="s">{"".join(rows)}</table:table>'
    with zipfile.ZipFile("t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        end = "</office:spreadsheet></office:body></office:document-content>"
        archive.writestr("content.xml", f"<office:document-content {spaces}>{body}{end}")
    assert ranking(explain("t.ods")) == [("region", 0.5)]


@pytest.mark.parametrize("number_format", ["[h]:mm:ss", "h:mm"])
def test_durations_in_a_workbook(number_format, explain):
    openpyxl = pytest.importorskip("openpyxl")
    book = openpyxl.Workbook()
    book.active.append(["took", "y"])
    for n in range(100):
        book.active.append([datetime.timedelta(minutes=37 * n), "yes" if n > 50 else "no"])
        book.active.cell(n + 2, 1).number_format = number_format
    book.save("t.xlsx")
    assert preparation_of(explain("t.xlsx"))["took"]["detail"] == "<1 days 07:00:00, >=1 days 07:00:00"


def as_people_write_it():
    df = customers(600)
    rng = np.random.default_rng(1)
    return df.assign(
        plan=df["plan"].mask(df.index % 9 == 0, df["plan"].str.upper() + " "),
        income=df["income"].map("${:,.2f}".format, na_action="ignore"),
        calls=df["calls"].astype(object).mask(df.index % 17 == 0, "?").mask(df.index % 23 == 0, "refused"),
        joined=df["joined"].dt.strftime("%d/%m/%Y"),
        member=rng.choice(["None", "gold", "silver"], 600),
        rate=rng.choice(["4.5%", "5%", "12%", "?"], 600),
        took=[f"{minutes // 60}:{minutes % 60:02}" for minutes in rng.integers(0, 4000, 600)],
        churn=df["churn"].mask(df.index % 10 == 0, df["churn"].str.title()),
        spent=(df["calls"] * 100 + 900 * (df["plan"] == "pro")).map("{:,}".format),
    )


@pytest.mark.parametrize(("target", "other"), [("churn", "spent"), ("spent", "churn")])
@pytest.mark.slow
def test_a_file_its_frame_and_its_parquet_agree(target, other, explain, apply):
    as_people_write_it().drop(columns=other).to_csv("t.csv", index=False)
    frame = pd.read_csv("t.csv")
    frame.to_parquet("t.parquet")
    in_python = Explainer().fit(frame, target_cols=target)
    assert in_python.preparation.set_index("column")["action"][["income", "calls", "joined", "took"]].eq("binned").all()
    expected = in_python.explain().reason_codes()[["id", "target", "worth", "REASON_CODE"]].to_numpy().tolist()
    for file in ("t.csv", "t.parquet", None):
        explain(file, target) if file else in_python.save("fit")
        by_library = Explainer.load("fit").explain(frame).reason_codes()
        for reasons in (apply("t.csv"), apply("t.parquet"), by_library):
            assert reasons[["id", "target", "worth", "REASON_CODE"]].to_numpy().tolist() == expected


def test_options_reach_the_text_in_a_parquet_file(explain, apply):
    days = pd.date_range("2020-01-01", periods=400).to_series().loc[lambda days: days.dt.day <= 12]
    pd.DataFrame({"day": days.dt.strftime("%d/%m/%Y"), "y": days >= "2020-07"}).to_parquet("t.parquet", index=False)
    assert "--dates day-first" in explain("t.parquet")
    assert (
        preparation_of(explain("t.parquet", "y", "--dates", "day-first"))["day"]["detail"]
        == "<2020-07-01, >=2020-07-01"
    )
    assert set(apply("t.parquet")["flags"]) == {""}


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("title", ["", "A report\n"])
def test_labels_that_are_named_like_their_columns(index, title, explain, apply):
    step = np.arange(200)
    df = pd.DataFrame(
        {"smoker": np.where(step % 2, "non-smoker", "smoker"), "churn": np.where(step % 3, "stay", "churn")}
    )
    assert (
        explain(written(title + df.to_csv(index=index)), "churn")["fit_id"]
        == Explainer().fit(df, y=df.pop("churn")).fit_id
    )
    assert len(apply("t.csv")) == 200


def test_a_short_header_over_an_empty_last_column_is_asked_about(explain):
    df = SMALL.assign(note="").set_axis(range(1, 41))
    assert "Start the header with a separator, or end it" in explain(written(df.to_csv(index_label=False)))
    assert ranking(explain(written(df.to_csv())))[0] == ("plan", 0.5)


def test_quotes_as_write_table_escapes_them(explain):
    content = SMALL.to_csv(sep=" ", **AS_R).replace('"a"', '"5\\" nail"')
    explain(written(content))
    assert Explainer.load("fit").levels()["plan"].labels == ['5" nail', "b"]


@pytest.mark.parametrize("row", ["{}\t{}\t{}\n", '{}   {}\t"{}"\n'])
def test_uneven_blanks_with_no_header(row, explain):
    content = "".join(row.format(*cells) for cells in SMALL.to_numpy()).replace("2\t", "2\t\t", 2)
    assert ranking(explain(written(content), "column 3")) == [("column 1", 0.5), ("column 2", 0.0)]


def test_one_mistyped_date_does_not_turn_a_feed_round(explain, apply):
    days = pd.Series(pd.date_range("2021-01-01", periods=365))
    explain(written(pd.DataFrame({"day": days.dt.strftime("%d/%m/%Y"), "y": days >= "2021-07"}).to_csv(index=False)))
    reasons = apply(written("day,k\n" + "".join(f"0{1 + n % 5}/09/2021,1\n" for n in range(100)) + "09/13/2021,1\n"))
    assert set(reasons["target"][:100]) == {"True"}
    assert reasons["flags"].tolist() == [""] * 100 + ["day: unseen"]


def test_unclear_text_can_be_declared_labels(explain):
    df = pd.DataFrame({"app": [f"{1 + n % 5}.{1 + n // 5}.10" for n in range(30)] * 4, "y": [0, 1] * 60})
    assert "--as-is" in explain(written(df.to_csv(index=False)))
    assert preparation_of(explain("t.csv", "y", "--as-is", "app"))["app"]["levels"] == 30
    assert preparation_of(explain(written(df.to_csv(index=False).replace("app", "version"))))["version"]["levels"] == 30


def test_the_output_has_the_same_dtypes_whether_or_not_rows_share_their_reasons(explain, apply):
    explain(written("city,y\n" + "Rome,1\nOslo,0\n" * 20))
    one, many = (apply(written("city\n" + "Rome\n" * rows, "new.csv")).dtypes for rows in (1, 30))
    assert one.to_dict() == many.to_dict()

"""`xaio-gpu explain`, on files as people save them."""

import csv
import gzip
import json

import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.cli import main

from .helpers import GLOBAL_TABLES, LOCAL_TABLES, customers

pytestmark = pytest.mark.old_versions

DF = customers().replace({"plan": {"plus": "plüs"}})
CSV = DF.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CSV.splitlines()
TOTAL = f"Total,,,{DF['income'].sum():.2f},{DF['calls'].sum()},,,total"


@pytest.fixture
def run(capsys):
    def command(*arguments):
        try:
            status = main(["explain", *map(str, arguments)])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return command


def result(run, *arguments):
    status, out, err = run(*arguments, "--json")
    assert (status, err) == (0, "")
    return json.loads(out)


def failure(run, *arguments):
    status, out, err = run(*arguments)
    assert status
    assert (out, err.count("\n")) == ("", 1)
    return err


def saved(folder, content, name="customers.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def assert_clean_result(found):
    expected = Explainer().fit(DF, target_cols="churn").global_explainability
    assert [(row["feature"].lower(), row["importance"]) for row in found["ranking"]] == list(
        zip(expected["feature"], expected["importance"], strict=True)
    )


def spelled(**formats):
    columns = {name: DF[name].map(spell, na_action="ignore") for name, spell in formats.items()}
    return DF.assign(**columns).to_csv(index=False)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV,
        CSV.replace("\n", "\r"),
        CSV.replace(",", " , "),
        DF.to_csv(index=False, sep="\t"),
        DF.to_csv(index=False, sep="|"),
        DF.to_csv(index=False, sep=";", decimal=","),
        DF.to_csv(index=False, decimal=",", quoting=csv.QUOTE_ALL),
        DF.to_csv(index=False, na_rep="NA"),
        DF.to_csv(),
        DF.to_csv(index=False, date_format="%d/%m/%Y"),
        DF.to_csv(index=False, date_format="%m/%d/%y"),
        DF.to_csv(index=False, date_format="%d %b %Y"),
        spelled(income="${:,.2f}".format),
        spelled(income=lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", ".,"))),
        "Churn report, spring\n\nchurn,,,\n" + CSV,
        "\n".join([HEADER, "", *LINES[:9], ",,,,,,,", "Second part", HEADER, *LINES[9:], TOTAL, ""]),
        "\n".join([HEADER, *LINES, "Source: survey, 2020, internal"]),
        "\n".join([HEADER, *LINES, "Total,,,99,16000", "Average,,,9,40.5", ",,,,777777"]),
        "\n".join([HEADER, *LINES[:150], LINES[150] + ",", *LINES[151:]]),
        "\n".join([HEADER.upper(), *(line + "," for line in LINES)]),
        "\n".join([HEADER, *(line.upper() for line in LINES[:50]), *LINES[50:]]),
    ],
    ids=range(22),
)
@pytest.mark.slow
def test_saved_differently(text, run, tmp_path):
    assert_clean_result(result(run, saved(tmp_path, text), "--target", "churn"))


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.csv.gz", "a.tsv.bz2", "a.csv.zip"])
def test_formats(name, run, tmp_path):
    if name.endswith("xlsx"):
        pytest.importorskip("openpyxl")
        with pd.ExcelWriter(tmp_path / name) as book:
            pd.DataFrame({"note": ["see the next sheet"]}).to_excel(book, sheet_name="cover")
            DF.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    elif name.endswith("parquet"):
        DF.to_parquet(tmp_path / name)
    else:
        DF.to_csv(tmp_path / name, index=False, sep="\t" if "tsv" in name else ",")
    assert_clean_result(result(run, tmp_path / name, "--target", "churn"))


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16-le"])
def test_other_encodings_are_asked_for(encoding, run, tmp_path):
    path = saved(tmp_path, CSV.encode(encoding))
    assert "--encoding" in failure(run, path, "--target", "churn")
    assert_clean_result(result(run, path, "--target", "churn", "--encoding", encoding))


@pytest.mark.parametrize(
    ("cells", "option", "readings"),
    [
        ([f"{1 + n % 40},{n % 7}00" for n in range(90)], "--decimal", [".", ","]),
        ([f"{1 + n % 12}/{1 + n % 5}/2020" for n in range(90)], "--dates", ["day-first", "month-first"]),
    ],
)
def test_ambiguous_values_are_asked_about(cells, option, readings, run, tmp_path):
    path = saved(
        tmp_path, pd.DataFrame({"x": cells, "z": [0, 1, 2] * 30, "y": ["a", "b"] * 45}).to_csv(index=False, sep=";")
    )
    message = failure(run, path, "--target", "y")
    assert option in message
    assert repr(cells[0]) in message
    prepared = [result(run, path, "--target", "y", option, choice)["preparation"][0] for choice in readings]
    assert [row["action"] for row in prepared] == ["binned", "binned"]
    assert prepared[0]["detail"] != prepared[1]["detail"]
    assert result(run, path, "--target", "y", "--exclude", "x")["ranking"][0]["feature"] == "z"


def test_rows_with_only_a_target_and_labels_like_numbers_are_kept(run, tmp_path):
    path = saved(tmp_path, "y,a,b\n" + "yes,,\nyes,1.1,x\nno,1.10,y\n" * 30 + "yes,,\n")
    found = result(run, path, "--target", "y")
    assert found["notes"] == []
    assert (found["preparation"][1]["levels"], found["preparation"][1]["detail"][-12:]) == (3, "31 <missing>")


def test_two_digit_years_are_not_far_in_the_future(run, tmp_path):
    days = pd.date_range("1950-01-20", "2004", periods=90)
    path = saved(tmp_path, pd.DataFrame({"born": days.strftime("%d/%m/%y"), "y": ["a", "b"] * 45}).to_csv(index=False))
    assert result(run, path, "--target", "y", "--bins", "born=2")["preparation"][0]["detail"].startswith(
        "adds nothing; <1977"
    )


def test_na_in_the_target_is_asked_about(run, tmp_path):
    path = saved(tmp_path, CSV.replace(",yes\n", ",NA\n", 5))
    assert "--missing NA" in failure(run, path, "--target", "churn")
    for missing, classes in (("NA", 2), ("", 3)):
        assert result(run, path, "--target", "churn", "--missing", missing)["preparation"][-1]["levels"] == classes


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (CSV, ["--target", "chrun"], "Did you mean 'churn'"),
        (CSV, ["--target", "yes"], "no column 'yes'"),
        (CSV, ["--target", "churn", "--features", "plan,incme"], "Did you mean 'income'"),
        (CSV, ["--target", "churn", "--features", "name"], "identifies rows"),
        (CSV, ["--target", "churn", "--exclude", "churn"], "--exclude"),
        (CSV, ["--target", "churn", "--top", "0"], "--top is 0"),
        (CSV, ["--target", "churn", "--engine", "LIDE", "--max-work", "99"], "raise --max-work"),
        (CSV, ["--target", "churn", "--engine", "magic"], "'LIDE'"),
        (CSV, ["--target", "churn", "--encoding", "runes"], "--encoding"),
        (CSV, [], "--target"),
        ("", ["--target", "churn"], "is empty"),
        (HEADER, ["--target", "churn"], "no rows"),
        (CSV.replace("calls", "plan"), ["--target", "churn"], "2 columns named 'plan'"),
        (CSV.replace("person 7,", "person,7,"), ["--target", "churn"], "quotes"),
        (CSV.replace("person 7,", '"person 7,'), ["--target", "churn"], "quotes"),
        (CSV.replace("person 7,", '"person 7,').replace("person 9,", '"person 9,'), ["--target", "churn"], "quote"),
        (CSV + "\nregion,sum,lines,when\n" + "north,1,2,3\n" * 9, ["--target", "churn"], "another table"),
        (CSV.replace(",", "~"), ["--target", "churn"], "--separator"),
        (
            "x\ty\n" + "".join(f"{x}\t{len(x) % 2}\n" for x in ("850", "1.234", "9.999", "12")),
            ["--target", "y"],
            "--decimal",
        ),
    ],
    ids=range(19),
)
def test_mistake_gets_one_line_and_no_output(content, arguments, message, run, tmp_path):
    path = saved(tmp_path, content)
    assert message in failure(run, path, *arguments, "--out", tmp_path / "out")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx"])
def test_damaged_or_absent_file(name, run, tmp_path):
    assert name in failure(run, tmp_path / name, "--target", "churn")
    assert name in failure(run, saved(tmp_path, gzip.compress(CSV.encode())[:-40], name), "--target", "churn")


def test_printed_summary(run, tmp_path):
    path = saved(tmp_path, CSV.replace("plan", "pl\x1b[2Jan"))
    status, out, err = run(path, "--target", "churn", "--top", "2", "--always-include", "member", "--progress")
    assert status == 0
    assert "identifier" in out
    assert out.splitlines()[-3].split()[:2] == ["1", "pl"]
    assert "The effect of member could be due to chance" in out
    assert "\x1b" not in out
    assert "100%" in err


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_tables_written(file_format, run, tmp_path):
    ids = ["=1+1", "@x", "-5", *(f"{n:03}" for n in range(3, len(DF)))]
    path = saved(tmp_path, DF.rename(columns={"plan": "=plan"}).assign(key=ids).to_csv(index=False))
    out = tmp_path / "new" / "out"
    for _ in range(2):
        assert run(path, "--target", "churn", "--id", "key", "--out", out, "--format", file_format)[0] == 0
    assert {file.name for file in out.iterdir()} == {
        f"{name}.{file_format}" for name in ("preparation", *GLOBAL_TABLES, *LOCAL_TABLES)
    }
    if file_format == "parquet":
        assert pd.read_parquet(out / "local_reliability.parquet")["id"].tolist() == ids
        return
    assert pd.read_csv(out / "local_reliability.csv", dtype=str)["id"].tolist() == ["'=1+1", "'@x", *ids[2:]]
    for file in out.iterdir():
        cells = [cell for row in csv.reader(file.read_text("utf-8").splitlines()) for cell in row]
        assert not any(cell.startswith(("=", "@")) for cell in cells)


def test_output_never_replaces_the_input(run, tmp_path):
    path = saved(tmp_path, CSV, "preparation.csv")
    assert "would replace the input" in failure(run, path, "--target", "churn", "--out", tmp_path)
    assert "not a folder" in failure(run, path, "--target", "churn", "--out", path)
    assert path.read_text("utf-8") == CSV


def test_failed_write_leaves_nothing(run, tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    path = saved(tmp_path, CSV)
    monkeypatch.setattr(Explainer, "local_reliability", property(full))
    assert "No space" in failure(run, path, "--target", "churn", "--out", tmp_path / "out")
    assert list(tmp_path.iterdir()) == [path]


def real(run, shared, name, target, *options):
    found = result(run, shared / "data" / f"{name}.csv", "--target", target, *options)
    return [row["feature"] for row in found["ranking"]], {row["column"]: row for row in found["preparation"]}


def test_titanic_files(run, shared):
    (ranking, prepared), (other, _) = (real(run, shared, name, "survived") for name in ("titanic3", "titanic3_mac_cr"))
    assert ranking == other
    assert ranking[:2] == ["boat", "sex"]
    assert prepared["name"]["action"] == prepared["ticket"]["action"] == "identifier"


@pytest.mark.slow
def test_other_real_files(run, shared):
    prepared = real(run, shared, "telco_churn", "Churn")[1]
    assert (prepared["customerID"]["action"], prepared["TotalCharges"]["action"]) == ("identifier", "binned")
    prepared = real(run, shared, "algerian_forest_fires", "Classes")[1]
    assert prepared["Classes"]["detail"] == "2 classes: fire, not fire"
    assert "0, >0 to" in real(run, shared, "adult_train", "class")[1]["capital_gain"]["detail"]
    assert real(run, shared, "mushroom", "target")[0][0] == "odor"
    assert real(run, shared, "bank", "y")[0][0] == "duration"
    assert real(run, shared, "diamonds", "price")[1]["price"]["action"] == "numeric"
    assert "--encoding latin-1" in failure(run, shared / "data" / "SeoulBikeData.csv", "--target", "y")
    prepared = real(run, shared, "SeoulBikeData", "y", "--encoding", "latin-1", "--bins", "Date=5")[1]
    assert "<2018-02-12" in prepared["Date"]["detail"]

"""A saved fit reads text in the same way, whoever calls it and whichever rows come together."""

import hashlib
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.cli import main

from . import work_sizes
from .helpers import customers, cut_up, read_saved

pytestmark = pytest.mark.old_versions

DF = customers()[["plan", "town", "income", "calls", "joined", "churn"]]
GERMAN = str.maketrans(",.", ".,")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def spelt(**formats):
    return DF.assign(**{name: DF[name].map(spell, na_action="ignore") for name, spell in formats.items()})


def fit_by_command(df, *options, separator=","):
    df.to_csv("past.csv", index=False, sep=separator)
    assert main(["explain", "past.csv", "--target", "churn", "--save", "fit", *options]) == 0
    return Explainer.load("fit")


def applied(file):
    assert main(["apply", "fit", file, "--out", "out.parquet"]) == 0
    return pd.read_parquet("out.parquet")["REASON_CODE"].tolist()


def reasons(explanation):
    return explanation.reason_codes()["REASON_CODE"].tolist()


@pytest.mark.parametrize(
    ("df", "options", "separator"),
    [
        (spelt(income="${:,.2f}".format), [], ","),
        (spelt(income=lambda x: f"{x:,.2f} €".translate(GERMAN)), [], ";"),
        (spelt(joined="{:%d/%m/%Y}".format), [], ","),
        (spelt(joined="{:%m/%d/%y}".format), [], ","),
        (spelt(joined="{:%d %b %Y}".format), [], ","),
        (DF.assign(income=DF["income"].astype(object).fillna("?")), [], ","),
        (DF.assign(income=DF["income"].fillna(-9).astype(str).replace("-9.0", "-9")), ["--missing", "-9"], ","),
        (DF.assign(town=DF["town"].mask(DF.index % 9 == 0, " " + DF["town"].str.upper())), [], ","),
    ],
    ids=["dollars", "euros", "day first", "month first", "month names", "?", "-9", "case"],
)
@pytest.mark.slow
def test_library_and_command_read_alike(df, options, separator):
    loaded = fit_by_command(df, *options, separator=separator)
    expected = reasons(Explainer().fit(DF, target_cols="churn").explain())
    frame = pd.read_csv("past.csv", sep=separator)
    frame.to_parquet("past.parquet")
    assert reasons(loaded.explain(frame)) == expected
    assert applied("past.csv") == applied("past.parquet") == expected
    assert [reasons(loaded.explain(frame[row : row + 1]))[0] for row in range(14)] == expected[:14]
    assert loaded.explain(cut_up(frame, [0, 1, 400])).reason_codes()["REASON_CODE"].compute().tolist() == expected


def test_fit_made_in_python_reads_what_is_unambiguous():
    explainer = Explainer().fit(DF, target_cols="churn")
    new = spelt(income="${:,.2f}".format, joined="{:%b %d, %Y}".format, plan=str.upper, town=str.title)
    assert reasons(explainer.explain(new)) == reasons(explainer.explain())


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("calls", "1,234", "'1,234', but nothing settles its decimal mark"),
        ("income", "12,5", "'12,5'.*convert the column to numbers"),
        ("joined", "03/04/2021", "'03/04/2021'.*convert the column"),
    ],
)
def test_ambiguous_text_is_refused_whatever_comes_with_it(column, value, message):
    explainer = Explainer("LIDE").fit(DF, target_cols="churn")  # It needs every column.
    for values in ([value], [value, "1,234.5", "05/04/2021"]):
        with pytest.raises(ValueError, match=message):
            explainer.explain(DF.head(len(values)).assign(**{column: values}))


def test_the_fits_range_settles_a_thousand():
    explainer = Explainer().fit(DF, target_cols="churn")
    spelt_out, number = (explainer.explain(DF.head(1).assign(income=value)) for value in ("1,234", 1234))
    assert spelt_out.values.tobytes() == number.values.tobytes()


def test_text_against_the_fits_spelling_is_refused():
    df = spelt(income=lambda x: f"{x:.2f}".translate(GERMAN), joined="{:%d/%m/%Y}".format)
    loaded = fit_by_command(df, "--engine", "LIDE")  # Under it, the date counts though it adds nothing.
    with pytest.raises(ValueError, match=r"'12.5', but its decimal mark is ','"):
        loaded.explain(DF.head(1).assign(income="12.5"))
    with pytest.raises(ValueError, match="'04/25/2021', which is not day-first"):
        loaded.explain(DF.head(1).assign(joined="04/25/2021"))


@work_sizes.feeds_read_in_chunks_of(rows=120)
def test_apply_does_not_depend_on_where_its_parts_end():
    loaded = fit_by_command(spelt(joined="{:%d/%m/%Y}".format))
    new = DF.head(300).assign(
        income=[2345.0] * 270 + [60.5] * 30, joined=pd.to_datetime(["2021-01-12"] * 270 + ["2021-01-25"] * 30)
    )
    income = ["2.345"] * 270 + ["60,5"] * 30  # Only the last rows show how the file is written: not as the fit's.
    new.assign(income=income, joined=new["joined"].dt.strftime("%m/%d/%Y")).to_csv("new.csv", index=False)
    assert applied("new.csv") == reasons(loaded.explain(new))


def test_column_of_the_wrong_kind_is_refused_but_a_placeholder_is_not():
    explainer = Explainer().fit(DF.assign(churn=DF["joined"].dt.year == 2020), target_cols="churn")
    with pytest.raises(ValueError, match="'joined' holds numbers, but the fit's held dates"):
        explainer.explain(DF.assign(joined=DF["calls"].astype(str)))
    assert explainer.explain(DF.head(1).assign(joined="0")).support.tolist() == [0]


def write_saved(path, description, arrays):
    """Write a file of format 3, as docs/file-format.md says."""
    start, archive = b"XAIO_GPU" + (3).to_bytes(4, "little"), io.BytesIO()
    np.savez(archive, description=np.frombuffer(json.dumps(description).encode(), np.uint8), **arrays)
    path.write_bytes(start + hashlib.sha256(start + archive.getvalue()).digest() + archive.getvalue())


def test_a_saved_pool_that_holds_another_spelling_keeps_it():
    Explainer().fit(DF, target_cols="churn").save("fit")
    description, arrays = read_saved(Path("fit"))
    for coding in description["codebook"]:
        coding["apart"] = ["TOWN 1"]
    write_saved(Path("fit"), description, arrays)
    explanation = Explainer.load(Path("fit")).explain(DF.head(2).assign(town=["TOWN 1", "Town 1"]))
    assert explanation.data[:, explanation.feature_names.index("town")].tolist() == ["<other>", "town 1"]

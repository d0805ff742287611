"""Only what is proved is skipped: every other row is data, whatever its words and wherever it stands."""

import io
import json
from itertools import filterfalse, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from xaio_gpu import Explainer, Fairness, compare_importances, explain_gap
from xaio_gpu.cli import main

from . import work_sizes
from .helpers import cut_up, details, to_device

pytestmark = pytest.mark.old_versions


def sales(rows=300):
    rng = np.random.default_rng(0)
    plan = rng.choice(["a", "b", "c"], rows)
    fee = rng.integers(1, 90, rows)
    left = (plan == "a") | (rng.random(rows) < 0.1)
    spent = (fee + rng.normal(0, 5, rows)).round(1)
    return pd.DataFrame({"plan": plan, "fee": fee, "left": left * 1, "spent": spent})


CLEAN = sales()
HEADER, *LINES = CLEAN.to_csv(index=False).splitlines()


def total(label="Total", start=0, stop=None, clean=CLEAN):
    rows = clean[start:stop]
    return f"{label},{rows['fee'].sum()},{rows['left'].sum()},{rows['spent'].sum():.1f}"


def with_subtotals(label, *bounds):
    return [line for span in pairwise(bounds) for line in (*LINES[slice(*span)], total(label, *span))]


UNITS = "name,(EUR),(yes/no),(EUR)"
MAY = [*with_subtotals("Week", 0, 50, 150), total("May", 0, 150)]
JUNE = [*with_subtotals("Week", 150, 160, 300), total("June", 150)]
LAYOUTS = {
    "a total": [*LINES, total()],
    "a total first": [total(), *LINES],
    "a total among the rows": [*LINES[:77], total("Summe"), *LINES[77:]],
    "a nameless total": [*LINES, total("")],
    "a total with a gap": [*LINES, total().rpartition(",")[0] + ","],
    "a total among blanks": [*LINES, ",,,", total(), *[",,,"] * 30],
    "subtotals": [*with_subtotals("Subtotal", 0, 120, 130, 300), total("All")],
    "a subtotal of two rows": [*with_subtotals("Subtotal", 0, 120, 122, 300), total("All")],
    "a lone subtotal": [*with_subtotals("Subtotal", 0, 150), *LINES[150:], total()],
    "two levels": [*MAY, *JUNE, total()],
    "a repeated header": [*LINES[:150], HEADER, *LINES[150:]],
}


def text_of(lines):
    return "\n".join([HEADER, *lines, ""])


def frame(lines):
    return pd.read_csv(io.StringIO(text_of(lines)))


def fitted(df, target="left", backend="cpu", **options):
    return Explainer(backend=backend).fit(df, target_cols=target, **options)


def assert_same_values(found, expected):
    assert list(map(str, found.target.names)) == list(map(str, expected.target.names))
    assert found.importance_values.tobytes() == expected.importance_values.tobytes()


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command on a file of this text. Returns its JSON, or its error."""
    monkeypatch.chdir(tmp_path)

    def run(name, text, *options):
        (tmp_path / "t.csv").write_text(text)
        usual = {"explain": ["t.csv", "--target", "left", "--save", "fit"], "apply": ["fit", "t.csv", "--out", "o.csv"]}
        status = main([name, *usual[name], "--json", *options])
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return run


@pytest.mark.parametrize("kind", LAYOUTS)
def test_a_frame_and_its_file_give_the_clean_result(kind, command):
    df = frame(LAYOUTS[kind])
    is_real = df["plan"].isin(CLEAN["plan"])
    found = fitted(df)
    assert_same_values(found, fitted(CLEAN))
    assert "of totals or repeated headers: left out" in details(found)["left"]
    assert found.local_reliability["id"].tolist() == df.index[is_real].tolist()
    assert found.explain(df).values[is_real].tobytes() == found.explain().values.tobytes()
    assert len(fitted(df[df.columns[::-1]]).explain()) == len(CLEAN)
    assert df.equals(frame(LAYOUTS[kind]))

    of_the_file = command("explain", text_of(LAYOUTS[kind]))
    assert of_the_file["fit_id"] == fitted(CLEAN).fit_id
    assert "Skipped" in of_the_file["notes"][0]
    assert command("apply", text_of(LAYOUTS[kind]))["rows"] == len(CLEAN)


@pytest.mark.parametrize("kind", ["a total", "subtotals", "two levels"])
def test_apply_finds_totals_across_its_parts(kind, command):
    command("explain", text_of(LINES))
    with work_sizes.feeds_read_in_chunks_of(rows=20):
        assert command("apply", text_of(LAYOUTS[kind]))["rows"] == len(CLEAN)


@pytest.mark.parametrize("kind", ["a total first", "two levels", "a repeated header"])
def test_on_dask(kind):
    df = frame(LAYOUTS[kind])
    found = fitted(cut_up(df, [0, 0, 1, 150, 151, 200, len(df) - 1, len(df), len(df)]))
    assert found.preparation.equals(fitted(df).preparation)
    assert found.global_explainability.equals(fitted(CLEAN).global_explainability)


def test_partitions_that_dask_joins(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    df = frame(LAYOUTS["subtotals"])
    unused = pd.DataFrame(np.random.default_rng(0).random((len(df), 20))).add_prefix("unused ")
    dd.from_pandas(df.join(unused), npartitions=12).to_parquet(tmp_path)
    found = fitted(dd.read_parquet(tmp_path, columns=list(df)))
    assert details(found)["left"].endswith("left out (at 120, 131, 302 and 303, from 0)")
    assert found.global_explainability.equals(fitted(CLEAN).global_explainability)


def test_a_long_table():
    clean = sales(30_000)
    lines = clean.to_csv(index=False).splitlines()[1:]
    df = frame([*lines[:15_000], total("First half", 0, 15_000, clean), *lines[15_000:]])
    assert fitted(df).fit_id == fitted(clean).fit_id


@pytest.mark.parametrize("columns", [list(CLEAN), ["fee", "left", "spent"]])
def test_a_total_that_pandas_added(columns):
    df = CLEAN[columns].copy()
    df.loc["Total"] = df.sum(numeric_only=True)
    assert_same_values(fitted(df), fitted(CLEAN[columns]))


def test_a_total_whose_label_is_in_an_unused_column(command):
    features = ["fee", "spent"]
    expected = fitted(CLEAN, feature_cols=features)
    assert_same_values(fitted(frame(LAYOUTS["a total"]), feature_cols=features), expected)
    assert command("explain", text_of(LAYOUTS["a total"]), "--exclude", "plan")["fit_id"] == expected.fit_id


def test_a_total_of_amounts_that_are_written_as_text_and_have_both_signs():
    df = CLEAN.assign(spent=CLEAN["spent"] - 45)[["plan", "spent"]]
    df.loc[300] = "Net", df["spent"].sum()
    written = df.assign(spent=df["spent"].map("${:,.2f}".format))
    assert len(fitted(written, "spent").explain()) == 300


def test_a_total_of_counts():
    counted = CLEAN.groupby(["plan", "fee", "left"]).size().reset_index(name="n")
    with_total = pd.concat([counted, pd.DataFrame({"plan": ["Total"], "n": [300]})], ignore_index=True)
    assert details(fitted(with_total, count_col="n"))["n"] == details(fitted(counted, count_col="n"))["n"]


@pytest.mark.parametrize("convert", [pa.Table.from_pandas, lambda df: df.to_dict("list"), lambda df: df.to_dict()])
def test_other_tables(convert):
    assert_same_values(fitted(convert(frame(LAYOUTS["subtotals"]))), fitted(CLEAN))


def test_columns_on_a_device(device):
    numbers = frame(LAYOUTS["a nameless total"]).drop(columns="plan").assign(place=[*CLEAN["fee"] % 3, np.nan])
    assert_same_values(fitted(to_device(numbers, device), backend="cuda"), fitted(numbers[:-1]))


def test_gaps_audits_and_comparisons():
    df = frame(LAYOUTS["subtotals"])
    assert explain_gap(df, "left", "plan", ("a", "b")).gap == explain_gap(CLEAN, "left", "plan", ("a", "b")).gap
    audits = [Fairness().fit(table, ["plan"], predict_col="left") for table in (df, CLEAN)]
    assert audits[0].groups["selection_rate"].equals(audits[1].groups["selection_rate"])
    assert "Left out, as totals or repeated headers: 4 rows." in audits[0].summary()[-2]
    assert compare_importances(df, "left").importances.equals(compare_importances(CLEAN, "left").importances)


@pytest.mark.parametrize(
    "row",
    [
        "Max,40,1,",
        "Total,40,0,41.5",
        "Total,13500,1,13480.5",
        "a,40,2,38.5",
        "a,,1,",
        ",450,1,460.5",
        "Average,45.2,0,44.93",
    ],
)
def test_an_odd_real_row_stays(row):
    for lines in ([row, *LINES], [*LINES, row]):
        assert len(fitted(frame(lines)).explain()) == 301


@pytest.mark.parametrize(
    ("lines", "target"),
    [
        ([*LINES, total("a")], "spent"),  # It has no gap and no label of its own.
        ([*LINES[:2], total("Total", 0, 2), *LINES[2:]], "spent"),  # Two rows are too few.
        (["x,1,0,1", "y,2,0,2", "z,3,0,3", "Total,6,0,6", *LINES], "left"),  # Small numbers add up by chance.
    ],
)
def test_a_sum_that_proves_nothing_stays(lines, target):
    assert len(fitted(frame(lines), target).explain()) == len(lines)


@pytest.mark.parametrize(
    "amounts",
    [[20, 30, 50, 100, 25, 10], [50, 20, 15, 10, 5], [100, 200, 300, 600], [3, 1, 1, 4, 1, 1, 11, 6, 6, 3, 15]],
)
def test_a_name_among_names_marks_no_chance_sum(amounts, command):
    df = pd.DataFrame({"plan": [f"A{n}" for n in range(len(amounts))], "fee": amounts})
    assert len(fitted(df, "fee", target_type="numeric").explain()) == len(df)
    fitted(CLEAN, feature_cols=["fee"]).save("fit")
    assert command("apply", df.to_csv(index=False))["rows"] == len(df)


def test_a_total_among_names():
    df = pd.DataFrame({"town": ["Ayr", "Bath", "Cork", "Derry", "All"], "fee": [120, 45, 301, 77, 543]})
    assert len(fitted(df, "fee", target_type="numeric").explain()) == 4


WORDS = [
    "Total",
    "TOTAL",
    "Subtotal",
    "Grand Total",
    "Colgate Total",
    "Max",
    "Mean",
    "EOF",
    "12 rows",
    "-",
    "(EUR)",
    "#",
]


def random_words(seed):
    """A table whose labels are the words of totals, and whose rows have gaps and outliers."""
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([15, 60, 400]))
    columns = {
        "label": rng.choice([*WORDS, "label", "kind"], rows, p=rng.dirichlet(np.full(len(WORDS) + 2, 0.3))),
        "kind": rng.choice(["kind", "Total", "Partial"], rows),
        "name": [f"{rng.choice(WORDS)} {n}" if n % 7 else WORDS[n % len(WORDS)] for n in range(rows)],
        "count": rng.poisson(2, rows),
        "amount": np.where(rng.random(rows) < 0.05, np.nan, rng.lognormal(3, 2, rows).round(2)),
        "change": rng.integers(-3, 4, rows),
    }
    df = pd.DataFrame({name: columns[name] for name in ["kind", *rng.choice(list(columns), 3, replace=False)]})
    targets = [rng.integers(0, 2, rows), rng.lognormal(3, 2, rows).round(), rng.choice(["Total", "None"], rows)]
    df["y"] = pd.Series(targets[seed % 3]).mask(rng.random(rows) < 0.03)
    return df[rng.permutation(df.columns)], rng


def adds_up(df):
    """Whether a row with a column's largest number holds the sums of three or more rows above it, by chance."""
    numbers = df.select_dtypes("number")
    above = numbers.fillna(0).cumsum().shift()
    is_sum = (numbers == above) & ((numbers.fillna(0) != 0).cumsum().shift() >= 3) & (numbers == numbers.max())
    return (is_sum.any(axis=1) & ((numbers == above) | numbers.isna()).all(axis=1)).any()


@pytest.mark.parametrize("seed", range(45))
def test_every_row_with_a_target_is_fitted_in_any_order(seed):
    df, rng = random_words(seed)
    orders = (df, df.sample(frac=1, random_state=rng), df.sort_values(rng.choice(df.columns)))
    for table in filterfalse(adds_up, orders):
        explanation = Explainer("LIDE", backend="numpy").fit(table, target_cols="y").explain()
        assert explanation.ids.tolist() == table.index[table["y"].notna()].tolist()


def claims(rows, seed=0):
    rng = np.random.default_rng(seed)
    is_total = rng.random(rows) < 0.12
    claim = np.where(is_total, rng.integers(10_000, 30_000, rows), rng.integers(200, 9000, rows))
    year = np.where(rng.random(rows) < np.where(is_total, 0.8, 0.46), 2024, 2023)
    return pd.DataFrame({"loss_type": np.where(is_total, "Total", "Partial"), "year": year, "claim": claim})


def test_total_losses_are_claims(command):
    df = claims(2000)
    explainer = fitted(df, "claim")
    assert explainer.explain().base_values[0] == pytest.approx(df["claim"].mean())
    assert explainer.global_explainability["feature"][0] == "loss_type"
    assert explain_gap(df, "claim", by="year").gap == pytest.approx(df.groupby("year")["claim"].mean().diff()[2024])
    paid = df.assign(paid=(df["loss_type"] == "Partial") | (df["year"] == 2023))
    groups = Fairness().fit(paid, ["year"], predict_col="paid", favourable=True).groups.set_index("group")
    assert groups["selection_rate"].to_dict() == pytest.approx(paid.groupby("year")["paid"].mean().to_dict())
    explainer.save("fit")
    assert command("apply", claims(300, 5).to_csv(index=False))["rows"] == 300


ODD_ENDS = {
    "units": ([UNITS, *LINES], "first", 1, "name, (EUR), (yes/no), (EUR)"),
    "dashes": ([",-,,", "----,---,----,-----", *LINES], "first", 2, "----, ---"),
    "a total that does not add up": ([*LINES, "Total,13500,120,13480.5"], "last", 1, "Total, 13500"),
    "a mean above a note": ([*LINES, "Average,45.2,0.4,44.93", "Source: sales,,,"], "last", 2, "Average, 45.2"),
}


@pytest.mark.parametrize(("lines", "end", "count", "quoted"), ODD_ENDS.values(), ids=ODD_ENDS)
def test_an_odd_row_at_an_end_is_asked_about(lines, end, count, quoted, command):
    df = frame(lines)
    longer = frame([*lines[:200], *LINES * 40, *lines[200:]])
    for table in (df, longer[longer.columns[::-1]], cut_up(df, [0, 1, 200, len(df)])):
        with pytest.raises(ValueError, match=rf"{end}.* 'left'.*leave it out with df\[:?-?{count}:?\]"):
            fitted(table)
    message = command("explain", text_of(lines))
    assert quoted in message
    assert f"--skip-{end} {count}." in message
    assert command("explain", text_of(lines), f"--skip-{end}", str(count))["fit_id"] == fitted(CLEAN).fit_id
    assert command("apply", text_of(lines), f"--skip-{end}", str(count))["rows"] == len(CLEAN)
    assert command("apply", text_of(lines))["rows"] == len(lines)


def test_a_note_that_would_turn_few_numbers_into_labels_is_asked_about(command):
    text = CLEAN.assign(plan=CLEAN["fee"] % 5).to_csv(index=False) + "Source: sales,,,\n"
    assert "prevents column 'plan' from being read as amounts" in command("explain", text)
    assert "fit_id" in command("explain", text, "--as-is", "plan")


def test_rows_are_skipped_in_parquet_too(tmp_path, capsys):
    frame([UNITS, *LINES, total(), "EOF,,,"]).to_parquet(tmp_path / "t.parquet")
    options = ["--target", "left", "--json", "--skip-first", "1", "--skip-last", "1"]
    assert main(["explain", str(tmp_path / "t.parquet"), *options]) == 0
    ranking = json.loads(capsys.readouterr().out)["ranking"]
    assert [row["importance"] for row in ranking] == fitted(CLEAN).global_explainability["importance"].tolist()


def test_labels_that_spell_the_header_and_occur_only_together(command):
    df = pd.DataFrame({"smoker": ["smoker"] * 30 + ["no"] * 70, "left": ["left"] * 30 + ["stayed", "moved"] * 35})
    assert len(fitted(df).explain()) == 100
    assert command("explain", df.to_csv(index=False))["notes"] == []


@pytest.mark.parametrize("rows", [6, 300])
def test_only_the_row_of_units_is_to_go_however_the_rest_is_sorted(rows):
    lines = CLEAN[:rows].sort_values(["fee", "plan"]).to_csv(index=False).splitlines()[1:]
    with pytest.raises(ValueError, match=r"leave it out with df\[1:\]"):
        fitted(frame([UNITS, *lines]), "spent")


@pytest.mark.parametrize("pattern", [[1, 1, 2], [1, 1, 1, 3]])
def test_a_pattern_of_small_numbers_is_data(pattern):
    df = pd.DataFrame({"fee": np.tile(pattern, 5000)})
    assert len(fitted(df.assign(left=np.resize(list("aabab"), len(df)))).explain()) == len(df)

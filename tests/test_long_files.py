"""What makes long files quick must not change what is read: blocks, chunks, and values matched by the bin."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from xaio_gpu import Explainer
from xaio_gpu.cli import main

from . import work_sizes
from .helpers import customers

pytestmark = pytest.mark.old_versions


def test_a_file_cut_inside_a_character(tmp_path, capsys):
    (tmp_path / "cut.csv").write_bytes(("x,churn\n" + "1,no\n2,oui\n" * 9000 + "3,né").encode()[:-1])
    assert main(["explain", str(tmp_path / "cut.csv"), "--target", "churn"]) == 1
    assert "is not utf-8 text" in capsys.readouterr().err


@work_sizes.text_split_in_small_blocks()
@work_sizes.files_read_in_chunks_of(rows=300)
def test_a_total_is_skipped_though_many_empty_rows_follow(tmp_path, capsys):
    table = customers()[["plan", "calls", "churn"]].to_csv(index=False)
    (tmp_path / "a.csv").write_text(table + f"Total,{customers()['calls'].sum()},\n" + ",,\n" * 5000)
    assert [note[:24] for note in explained(capsys, tmp_path / "a.csv")["notes"]] == ["Skipped a total: 'Total "]


def refusal(capsys, path, text):
    path.write_text(text)
    assert main(["explain", str(path), "--target", "c"]) == 1
    return capsys.readouterr().err


@pytest.mark.parametrize("line", ['1,"open,3\n', '1,2,"cut of', '1,2, "open\n'])
def test_a_quote_left_open_names_its_row(line, tmp_path, capsys):
    text = "a,b,c\nshort\n" + "1,2,3\n" * 149 + line
    assert "row 152 starts with a quote" in refusal(capsys, tmp_path / "a.csv", text)


@work_sizes.text_split_in_small_blocks()
def test_a_stray_quote_in_a_long_file(tmp_path, capsys):
    text = "a,b,c\n" + "1,2,3\n" * 200 + '1,"2,3\n' + "1,2,3\n" * 200
    assert re.search(r"A row after row \d+ does not end .* stray quotes", refusal(capsys, tmp_path / "a.csv", text))


def explained(capsys, path, *options):
    assert main(["explain", str(path), "--target", "churn", "--json", *options]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ",")])
def test_parts_and_packing_change_nothing(tmp_path, capsys, separator, decimal):
    df = customers()
    df["plan"] = df["plan"].mask(df.index % 50 == 49, df["plan"].str.upper())
    df["calls"] = df["calls"].astype(object).mask(df.index % 31 == 5, "refused")
    df.insert(1, "", np.where(df.index > len(df) - 40, "late", ""))
    path = tmp_path / "long.csv"
    path.write_text(f"A title\n\n{df.to_csv(index=False, sep=separator, decimal=decimal)}\nEnd{separator}\n", "utf-8")
    whole = explained(capsys, path)
    with work_sizes.files_read_in_chunks_of(rows=110), work_sizes.repeats_judged_by_a_few_cells():
        assert explained(capsys, path) == whole


@pytest.mark.parametrize("row", range(104, 116, 2))
@work_sizes.files_read_in_chunks_of(rows=110)
def test_a_second_table_is_found_wherever_a_part_ends(tmp_path, capsys, row):
    lines = ["size,kind,churn", *(f"{n},{'ab'[n % 2]},{n % 3 % 2}" for n in range(400))]
    lines[row:row] = ["", "weight,sort,stays"]
    (tmp_path / "two.csv").write_text("\n".join(lines))
    assert main(["explain", str(tmp_path / "two.csv"), "--target", "churn"])
    assert f"Row {row + 2} seems to start another table" in capsys.readouterr().err


@pytest.mark.parametrize("dtype", [object, "string[pyarrow]"])
def test_many_texts_get_the_codes_of_few(dtype):
    df = customers()
    df["income"] = df["income"].astype(object).mask(df.index % 20 == 0, "refused")
    explainer = Explainer().fit(df, ["income", "joined"], "churn")
    odd = ["refused", "REFUSED", "?", "unheard of", " 1e9 ", "$1,234.50", None]
    new = pd.DataFrame({"income": [*df["income"].map(str), *odd], "joined": "2021-03-04"}).astype(dtype)
    new.loc[: len(df) - 1, "joined"] = df["joined"].map(str)
    expected = explainer.explain(new)
    with work_sizes.new_values_matched_in_bulk():
        found = explainer.explain(new)
    assert found.data.tolist() == expected.data.tolist()
    assert found.values.tobytes() == expected.values.tobytes()


def test_apply_writes_plain_text_and_leaves_numba_unloaded(tmp_path):
    df = customers()
    explainer = Explainer().fit(df[:-30], target_cols="churn")
    explainer.save(tmp_path / "fit")
    df.to_csv(tmp_path / "new.csv", index=False)
    program = (
        "import sys, xaio_gpu.cli; xaio_gpu.cli.main('apply fit new.csv --out out.parquet'.split());"
        "print('numba' in sys.modules)"
    )
    in_checkout = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=in_checkout, text=True)
    assert printed.endswith("False\n")
    written = pyarrow.parquet.read_table(tmp_path / "out.parquet")
    expected = explainer.explain(df)
    for name in ("REASON_CODE", "sentence"):
        assert written[name].type == pa.string()
        assert written[name].to_pylist() == expected.reason_codes()[name].tolist()

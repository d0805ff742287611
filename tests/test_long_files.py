"""What makes long files quick must not change what is read: blocks, parts, shapes, and values matched by the bin."""

import csv
import io
import itertools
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
from xaio_gpu.encoding import matching
from xaio_gpu.files import chunks, delimited, reading
from xaio_gpu.files.dialect import Dialect, with_padding_removed
from xaio_gpu.files.header import Header
from xaio_gpu.reasons.citing import strongest_reasons
from xaio_gpu.reasons.reason_lists import reasons_as_json
from xaio_gpu.text import numerals
from xaio_gpu.text.shapes import TEXT, ShapedTexts

from .helpers import customers

pytestmark = pytest.mark.old_versions

CELLS = ["", "1", "2.5", "plain", "é", 'say "no"', "a,b", "a;b§c", "two\nlines", "end "]


def split(content, separator=",", rows=7):
    lines = io.StringIO(content, newline="").readlines()
    head = list(itertools.islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), 100))
    dialect = with_padding_removed(lines[:200], Dialect(separator, None, 0, Header(True, 0, 0), head))
    grids = list(delimited.DelimitedReader(io.BytesIO(content.encode()), "utf-8", dialect).grids(rows))
    return pd.concat(grids)


@pytest.mark.parametrize("seed", range(12))
def test_ragged_rows_come_back_in_their_places(seed, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1)  # So a block holds some dozen rows.
    rng = np.random.default_rng(seed)
    separator = ",;§"[seed % 3]
    widths = rng.choice([0, 1, 2, 4, 5], 300, p=[0.05, 0.05, 0.1, 0.7, 0.1])
    rows = [rng.choice(CELLS, width).tolist() for width in [*widths, 4]]
    file = io.StringIO()
    csv.writer(file, delimiter=separator, lineterminator="\r\n" if seed % 2 else "\n").writerows(rows)
    grid = split(file.getvalue().rstrip("\r\n") if seed % 4 else file.getvalue(), separator)
    assert grid.index.tolist() == list(range(len(rows)))
    assert grid.to_numpy().tolist() == [row + [""] * (6 - len(row)) for row in rows]


def test_quotes_after_a_space():
    grid = split('a, b, c\n1, "x, y", "say ""no"""\n2, "z", "say ""yes"""\n3, 4, 5" nail\n')
    cells = grid.map(str.strip).to_numpy()[1:, 1:3].tolist()
    assert cells == [["x, y", 'say "no"'], ["z", 'say "yes"'], ["4", '5" nail']]


@pytest.mark.parametrize("separator", [",", ", "])
def test_quoted_cells_keep_their_text(separator):
    cells = ["Dear Sir,", ' "Great service', ' "Big" one', "two\nlines", "", 'he said, "no"', '"hi" he said']
    rows = [list(row) for row in itertools.product(cells, repeat=3)] + [["short", "late, again"], ["x" * 200_000]]
    lines = [separator.join('"' + cell.replace('"', '""') + '"' for cell in row) for row in rows[:-1]]
    grid = split("\n".join([*lines, rows[-1][0]]))
    assert grid.to_numpy().tolist() == [row + [""] * (4 - len(row)) for row in rows]


def test_a_file_cut_inside_a_character(tmp_path, capsys):
    (tmp_path / "cut.csv").write_bytes(("x,churn\n" + "1,no\n2,oui\n" * 9000 + "3,né").encode()[:-1])
    assert main(["explain", str(tmp_path / "cut.csv"), "--target", "churn"]) == 1
    assert "is not utf-8 text" in capsys.readouterr().err


def test_a_total_is_skipped_though_many_empty_rows_follow(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1)
    monkeypatch.setattr(reading, "CELLS_PER_CHUNK", 1)
    monkeypatch.setattr(reading, "MIN_ROWS_PER_CHUNK", 300)
    table = customers()[["plan", "calls", "churn"]].to_csv(index=False)
    (tmp_path / "a.csv").write_text(table + f"Total,{customers()['calls'].sum()},\n" + ",,\n" * 5000)
    assert [note[:24] for note in explained(capsys, tmp_path / "a.csv")["notes"]] == ["Skipped a total: 'Total "]


@pytest.mark.parametrize("line", ['1,"open,3\n', '1,2,"cut of', '1,2, "open\n'])
def test_a_quote_left_open_names_its_row(line):
    with pytest.raises(ValueError, match="row 152 starts with a quote"):
        split("a,b,c\nshort\n" + "1,2,3\n" * 149 + line)


def test_a_stray_quote_in_a_long_file(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1)
    with pytest.raises(ValueError, match=r"A row after row \d+ does not end .* stray quotes"):
        split("a,b,c\n" + "1,2,3\n" * 200 + '1,"2,3\n' + "1,2,3\n" * 200)


def explained(capsys, path, *options):
    assert main(["explain", str(path), "--target", "churn", "--json", *options]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ",")])
def test_parts_and_packing_change_nothing(tmp_path, capsys, monkeypatch, separator, decimal):
    df = customers()
    df["plan"] = df["plan"].mask(df.index % 50 == 49, df["plan"].str.upper())
    df["calls"] = df["calls"].astype(object).mask(df.index % 31 == 5, "refused")
    df.insert(1, "", np.where(df.index > len(df) - 40, "late", ""))
    path = tmp_path / "long.csv"
    path.write_text(f"A title\n\n{df.to_csv(index=False, sep=separator, decimal=decimal)}\nEnd{separator}\n", "utf-8")
    whole = explained(capsys, path)
    monkeypatch.setattr(reading, "CELLS_PER_CHUNK", 1)
    monkeypatch.setattr(reading, "MIN_ROWS_PER_CHUNK", 110)
    monkeypatch.setattr(chunks, "SAMPLED_CELLS", 8)
    assert explained(capsys, path) == whole


@pytest.mark.parametrize("row", range(104, 116, 2))
def test_a_second_table_is_found_wherever_a_part_ends(tmp_path, capsys, monkeypatch, row):
    monkeypatch.setattr(reading, "CELLS_PER_CHUNK", 1)
    monkeypatch.setattr(reading, "MIN_ROWS_PER_CHUNK", 110)
    lines = ["size,kind,churn", *(f"{n},{'ab'[n % 2]},{n % 3 % 2}" for n in range(400))]
    lines[row:row] = ["", "weight,sort,stays"]
    (tmp_path / "two.csv").write_text("\n".join(lines))
    assert main(["explain", str(tmp_path / "two.csv"), "--target", "churn"])
    assert f"Row {row + 2} seems to start another table" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(3))
def test_shapes_match_as_their_texts_do(seed):
    rng = np.random.default_rng(seed)
    texts = ["".join(rng.choice(list("0001234567,.- $/:é"), rng.integers(0, 9))) for _ in range(5000)]
    some = ShapedTexts.of(pd.Series(texts, dtype=TEXT)[100:])
    for pattern in (numerals._PADDED, numerals._PLAIN, *numerals._NUMBER.values(), r"\d\d?:\d\d"):
        expected = [bool(re.fullmatch(pattern, one.replace("$", ""))) for one in texts[100:]]
        assert any(expected)
        assert some.replaced("[$]", "").matching(pattern).tolist() == expected


@pytest.mark.parametrize("dtype", [object, TEXT])
def test_many_texts_get_the_codes_of_few(dtype, monkeypatch):
    df = customers()
    df["income"] = df["income"].astype(object).mask(df.index % 20 == 0, "refused")
    explainer = Explainer().fit(df, ["income", "joined"], "churn")
    odd = ["refused", "REFUSED", "?", "unheard of", " 1e9 ", "$1,234.50", None]
    new = pd.DataFrame({"income": [*df["income"].map(str), *odd], "joined": "2021-03-04"}).astype(dtype)
    new.loc[: len(df) - 1, "joined"] = df["joined"].map(str)
    expected = explainer.explain(new)
    monkeypatch.setattr(matching, "MAX_VALUES_MATCHED_SINGLY", 0)
    found = explainer.explain(new)
    assert found.data.tolist() == expected.data.tolist()
    assert found.values.tobytes() == expected.values.tobytes()


def test_reason_lists_hold_every_float_exactly():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 3)) * 10.0 ** rng.integers(-30, 30, (300, 1))
    values[:20] = np.rint(values[:20]).clip(-1e12, 1e12)
    cited = strongest_reasons(values, np.abs(values), -1.0, np.ones(3, bool), 2)
    lists = reasons_as_json(cited, np.abs(values).sum(axis=1), ['a"', 2, "é"], None)
    for line, found in zip(values, lists.to_pylist(), strict=True):
        order = sorted(range(3), key=lambda j: -abs(line[j]))[:2]
        reasons = json.loads(found)
        assert [(one["attr"], one["val"]) for one in reasons] == [(['a"', "2", "é"][j], line[j]) for j in order]
        assert {type(one[key]) for one in reasons for key in ("val", "pct")} == {float}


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

"""The splitting of delimited text into cells, however its blocks fall."""

import csv
import io
import itertools

import numpy as np
import pandas as pd
import pytest

from xaio_gpu.files import delimited
from xaio_gpu.files.dialect import Dialect, with_padding_removed
from xaio_gpu.files.header import Header

from .. import work_sizes

pytestmark = pytest.mark.old_versions

CELLS = ["", "1", "2.5", "plain", "é", 'say "no"', "a,b", "a;b§c", "two\nlines", "end "]


def split(content, separator=",", rows=7):
    lines = io.StringIO(content, newline="").readlines()
    head = list(itertools.islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), 100))
    dialect = with_padding_removed(lines[:200], Dialect(separator, None, 0, Header(True, 0, 0), head))
    grids = list(delimited.DelimitedReader(io.BytesIO(content.encode()), "utf-8", dialect).grids(rows))
    return pd.concat(grids)


@pytest.mark.parametrize("seed", range(12))
@work_sizes.text_split_in_small_blocks()
def test_ragged_rows_come_back_in_their_positions(seed):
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

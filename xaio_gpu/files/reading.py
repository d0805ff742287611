"""Finds the table in a CSV, TSV, Parquet or Excel file."""

import csv
import itertools
import lzma
import zipfile
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import python_calamine
from pandas.io.common import get_handle

from ..prepare.table import nearest_name
from .cells import Spelling, interpret

SEPARATORS = ",;\t|"
HEAD_LINES = 100  # The header is looked for in these.
EXCEL = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_DAMAGED = (csv.Error, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, python_calamine.CalamineError)


def _key(name: object) -> str:
    return " ".join(str(name).split()).casefold()


@dataclass
class Sheet:
    """A file's table. Unless the file has types of its own, every cell is still text."""

    columns: pd.DataFrame
    typed: bool = False
    point_is_plain: bool = True
    notes: list[str] = field(default_factory=list)

    def find(self, name: str) -> str:
        """The column of that name, or the only one that differs from it just in spaces and letter case."""
        names = list(self.columns.columns)
        found = [known for known in names if known == name] or [known for known in names if _key(known) == _key(name)]
        if not found:
            raise ValueError(f"There is no column {name!r}. {nearest_name(name, names)}")
        if len(found) > 1:
            raise ValueError(f"The file has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0]

    def table(self, names: Collection[str], id_name: str | None, spelling: Spelling) -> pd.DataFrame:
        """The named columns with their types, and the id as it is written."""
        kept = self.columns[[self.find(name) for name in self.columns if name in names or name == id_name]]
        if self.typed:
            return kept
        text = {name: kept[name] for name in kept if name != id_name}
        typed = interpret(text, spelling, self.point_is_plain, self.notes)
        return pd.DataFrame({name: typed[name] if name in typed else kept[name].str.strip() for name in kept})


def _header(rows: Sequence[Sequence[str]], known: str) -> tuple[bool, int, int]:
    """The likeliest header among a file's first rows: whether it holds the known name, its cells, and its place."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows] or [0]
    usual = sorted(filled)[len(filled) // 2]
    wide = [place for place, cells in enumerate(filled[: len(rows)]) if cells > 1 and cells >= 0.75 * usual]
    named = [place for place in wide if _key(known) in map(_key, rows[place])]
    # A name that is far down, or in several different rows, is a value rather than a column's name.
    if named and named[0] != wide[0] and (named[0] not in wide[:5] or len({tuple(rows[p]) for p in named}) > 1):
        named = []
    place = (named or wide or [0])[0]
    return bool(named), filled[place], place


def _read_text(path: Path, known: str, encoding: str, separator: str | None) -> Sheet:
    with get_handle(path, "r", encoding=encoding, compression="infer") as file:
        head = [line.removeprefix("\ufeff") for line in itertools.islice(file.handle, HEAD_LINES)]
    if "\0" in "".join(head):
        raise UnicodeError("it holds zero bytes, as UTF-16 text and files that are not text do")
    # The separator is the one that makes a header with the known name.
    readings = {mark: list(csv.reader(head, delimiter=mark)) for mark in separator or SEPARATORS}
    separator = max(readings, key=lambda mark: _header(readings[mark], known)[:2])
    rows = readings[separator]
    if not any(rows):
        raise ValueError(f"{path} is empty.")
    grid = pd.read_csv(
        path, sep=separator, encoding=encoding, header=None, names=range(max(map(len, rows))), dtype=str,
        na_filter=False, skip_blank_lines=False, skipinitialspace=separator != " ",
    )  # fmt: skip
    sheet = _find_table(grid, known)
    sheet.point_is_plain = separator != ";"
    return sheet


def _read_excel(path: Path, known: str, sheet_name: str | None) -> Sheet:
    with pd.ExcelFile(path, engine="calamine") as book:
        options = {"header": None, "dtype": str, "na_filter": False}
        if sheet_name is not None and sheet_name not in book.sheet_names:
            raise ValueError(f"There is no sheet {sheet_name!r}. The sheets are {book.sheet_names}.")
        names = book.sheet_names if sheet_name is None else [sheet_name]
        heads = {name: pd.read_excel(book, name, nrows=HEAD_LINES, **options).to_numpy().tolist() for name in names}
        fitting = [name for name in names if _header(heads[name], known)[0]]
        if len(fitting) > 1:
            raise ValueError(f"The sheets {fitting} all have a column {known!r}. Choose one with --sheet.")
        grid = pd.read_excel(book, fitting[0] if fitting else max(names, key=lambda name: len(heads[name])), **options)
    if grid.empty:
        raise ValueError(f"{path} is empty.")
    return _find_table(grid, known)


def _find_table(grid: pd.DataFrame, known: str) -> Sheet:
    """Name the columns, and drop the rows that are not data: titles, empty rows, repeated headers and totals."""
    grid = grid.fillna("")
    place = _header(grid.head(HEAD_LINES).to_numpy().tolist(), known)[2]
    names, body = [" ".join(cell.split()) for cell in grid.iloc[place]], grid.iloc[place + 1 :]
    notes = [f"The header is on row {place + 1}; the rows above it are skipped."] if place else []

    filled = pd.DataFrame({j: body[j].str.strip() != "" for j in body})
    cells, skipped = filled.sum(axis=1), {}
    first = next((j for j, name in enumerate(names) if name), 0)
    label = body[first].str.strip().str.lower()
    repeats = body[label == names[first].lower()]
    skipped["repeated header"] = [
        row for row, *line in repeats.itertuples() if [*map(_key, line)] == [*map(_key, names)]
    ]
    skipped["title or note"] = body.index[(cells == 1) & filled[first] & (sum(map(bool, names)) > 2)].tolist()
    last = body.index[cells > 1][-1:]
    is_total = label.str.fullmatch(r"((grand )?totals?|sum|average|mean):?")
    skipped["total"] = last.tolist() if is_total.sum() == 1 and is_total[last].any() else []
    notes += [f"Skipped {len(r):,} {kind} row(s), the first on row {r[0] + 1}." for kind, r in skipped.items() if r]
    keep = (cells > 0) & ~body.index.isin(list(itertools.chain(*skipped.values())))
    body, filled = body[keep], filled[keep]

    width = max((j + 1 for j, name in enumerate(names) if name), default=0)
    for j in range(width, len(names)):
        if filled[j].any():
            row = filled[j].idxmax()
            raise ValueError(
                f"Row {row + 1} has {body.at[row, j]!r} beyond the header's last column. Name that column, or put "
                "quotes around values that hold the separator."
            )
    used = [j for j in range(width) if names[j] or filled[j].any()]
    table = body[used].set_axis([names[j] or f"column {j + 1}" for j in used], axis=1)
    return Sheet(table.reset_index(drop=True), notes=notes)


def read_sheet(
    path: Path, known: str, *, encoding: str = "utf-8", separator: str | None = None, sheet: str | None = None
) -> Sheet:
    """Read the table that has a column named `known`. Raises ValueError, with the option that helps, or OSError."""
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            table = pyarrow.parquet.read_table(path)
            return Sheet(table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True), typed=True)
        if path.suffix.lower() in EXCEL:
            return _read_excel(path, known, sheet)
        return _read_text(path, known, encoding, separator)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text: {error}. Pass its encoding, such as --encoding latin-1, or utf-16."
        ) from error
    except LookupError as error:
        raise ValueError(f"Cannot read {path}: {error}. Check --encoding.") from error
    except pd.errors.ParserError as error:
        raise ValueError(f"Cannot read {path}: {error} Check its quotes there, or pass --separator.") from error
    except (*_DAMAGED, pa.ArrowException) as error:
        raise ValueError(f"Cannot read {path} ({error}). Check that it is whole, and that its ending fits.") from error

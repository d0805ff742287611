"""`xaio-gpu apply`."""

import argparse
import math
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import closing
from pathlib import Path

import pandas as pd

from .. import backends
from ..explainer import Explainer, Partitioned
from ..files import writing
from ..files.cells import Evidence
from ..files.parts import one_ahead, packed
from ..files.reading import Sheet
from ..options import positive
from ..prepare.roles import USUAL_ID
from ..results.explanation import Explanation, count_unseen, reasons_to_write
from ..sources.columns import Unit
from ..sources.table import without_rows
from . import cluster, source
from .source import Commands
from .text import printable

ROWS_AT_A_TIME = 100_000


def add_command(commands: Commands) -> None:
    """Register the command."""
    parser = commands.add_parser("apply", help="write reason codes for new rows, by a saved explainer")
    parser.set_defaults(run=_run)
    add = parser.add_argument
    add("saved", type=Path, metavar="FILE", help="what `explain --save` wrote")
    add("file", type=Path, metavar="NEW_DATA", help="CSV, TSV, Parquet or Excel, or a Parquet folder or pattern")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help="ending in .csv or .parquet; a new folder if Dask reads the input",
    )
    add("--report", type=Path, metavar="FILE", help="write a one-file HTML report, with some of the first new rows")
    add("--top-k", type=int, default=10, metavar="N", help="features in each reason code (default: 10)")
    add("--id", metavar="COL", help="the column that names the rows (default: the fit's, or id, if there is one)")
    add("--backend", choices=backends.NAMES, default="auto")
    add("--max-work", type=float, metavar="N", help="for each part of the file (default: the fit's)")
    source.add_options(parser)
    cluster.add_option(parser)


class _Wanted:
    """The columns that an explainer takes from a file, and what they are called there."""

    def __init__(self, explainer: Explainer, sheet: Sheet, id_option: str | None) -> None:
        form = explainer.target
        needed = [
            part
            for coding in explainer.codebook
            for part in coding.sources(lambda name: bool(sheet.matches(str(name))))
        ]
        units = {str(part.name): part.unit for part in needed}
        targets = [str(name) for name in form.columns]
        if any(sheet.matches(name) for name in targets):
            units |= dict.fromkeys(targets, None if form.labelled else "number")
        self.in_file = {name: sheet.find(name) for name in units}
        self.units: dict[str, Unit] = {name: unit for name, unit in units.items() if unit and unit != "duration"}
        fitted_id = explainer.id_column
        self.id = sheet.find(id_option) if id_option else source.id_in(sheet, fitted_id, list(self.in_file.values()))
        self.id_name = USUAL_ID if fitted_id is None else str(fitted_id)

    def of(self, sheet: Sheet) -> pd.DataFrame:
        """Those columns but the id, under the fit's names."""
        return sheet.columns[list(self.in_file.values())].set_axis(list(self.in_file), axis=1)


class _Parts:
    """A file's rows, part by part, with the explainer set to read each as the file is written."""

    def __init__(self, explainer: Explainer, options: argparse.Namespace, notes: list[str]) -> None:
        self.explainer = explainer
        self.options = options
        self.notes = notes
        self.file, self.said = source.chosen(options)
        self.rows = 0

    def _sheets(self, notes: list[str]) -> Iterator[Sheet]:
        # Rows of one combination share their reason code, so a longer part takes hardly more memory if there are few.
        combinations = math.prod(coding.labels.size for coding in self.explainer.codebook)
        rows = ROWS_AT_A_TIME * (4 if combinations <= ROWS_AT_A_TIME else 1)
        # The header is found by a column that must be there, which one of several one-hot columns need not be.
        coding = min(self.explainer.codebook, key=lambda coding: len(coding.members))
        return self.file.read(str(coding.members[0].name), notes, rows, every_row=True)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        wanted = evidence = None
        for sheet in self._sheets(self.notes):
            wanted = wanted or self._find_columns(sheet)
            evidence = evidence or Evidence(self.said, sheet.separator, self.explainer.reading)
            df = wanted.of(sheet)
            if not sheet.typed:
                df = pd.DataFrame({name: packed(df[name]) for name in df}, copy=False)
                evidence.meet(df, wanted.units, lambda find=wanted.of: map(find, self._sheets([])))  # type: ignore[misc]
            self.explainer.reading = evidence.reading()
            if wanted.id is None:
                df.index = pd.RangeIndex(self.rows, self.rows + len(df))
            else:
                ids = sheet.columns[wanted.id]
                df.index = pd.Index(ids if sheet.typed else source.ids_in(ids))
            self.rows += len(df)
            yield df

    def _find_columns(self, sheet: Sheet) -> _Wanted:
        wanted = _Wanted(self.explainer, sheet, self.options.id)
        if wanted.id is None and self.explainer.id_column is not None:
            self.notes.append(f"There is no column {self.explainer.id_column!r}, so the rows are numbered from 0.")
        return wanted


def _explanations(explainer: Explainer, options: argparse.Namespace, notes: list[str]) -> Iterator[Explanation]:
    parts = _Parts(explainer, options, notes)
    unseen: Counter[Hashable] = Counter()
    first_part = None
    for df in parts:
        first_part = df if first_part is None else first_part
        explanation = explainer.explain(df)
        unseen.update(count_unseen(explanation))
        yield explanation
    notes += [f"{name}: {rows:,} rows have a value that the fit never saw." for name, rows in unseen.items() if rows]
    if options.report:
        explainer.report(options.report, df=first_part)
        notes.append(f"Wrote the report to {options.report}")
    notes.append(f"Wrote {parts.rows:,} rows to {options.out}")


def _on_dask(explainer: Explainer, options: argparse.Namespace) -> None:
    writing.check_apart(options.out, [options.file], "--out")
    if options.out.suffix.lower() == ".csv":
        raise ValueError(f"--out is {options.out}, but Dask writes a folder of Parquet files. Give a folder's name.")
    df = cluster.read(options)
    wanted = _Wanted(explainer, Sheet(without_rows(df), typed=True), options.id)
    in_file = dict(wanted.in_file)
    if wanted.id is None:
        print(f"There is no column {wanted.id_name!r}, so the rows are numbered from 0 in each partition.")
    else:
        in_file[wanted.id_name] = wanted.id
    rows: Partitioned = df[list(in_file.values())].rename(columns={found: name for name, found in in_file.items()})
    explainer.reading = Evidence(source.chosen(options)[1], None, explainer.reading).reading()
    explainer.explain(rows).to_parquet(options.out, options.top_k)
    print(f"Wrote {rows.npartitions:,} partitions to {options.out}")
    if options.report:
        explainer.report(options.report, df=rows)
        print(f"Wrote the report to {options.report}")


def _run(options: argparse.Namespace) -> None:
    positive("--top-k", options.top_k)
    on_dask = cluster.wanted(options)
    outputs = {"--out": None if on_dask else options.out, "--report": options.report}
    writing.check_files(outputs, [options.saved, options.file])
    limit = {} if options.max_work is None else {"max_work": options.max_work}
    explainer = Explainer.load(options.saved, backend=options.backend, **limit)
    if on_dask:
        _on_dask(explainer, options)
        return
    if options.out.suffix.lower().lstrip(".") not in writing.FORMATS:
        raise ValueError(f"--out is {options.out}. Give a name that ends in .csv or .parquet.")
    notes: list[str] = []
    with closing(one_ahead(_explanations(explainer, options, notes))) as explanations:
        tables = (table for part in explanations for table in reasons_to_write(part, options.top_k))
        with closing(one_ahead(tables)) as parts:
            writing.write_parts(options.out, parts)
    print(*map(printable, notes), sep="\n")

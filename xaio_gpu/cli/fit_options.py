"""The options of the commands that fit a table, and the fit that they ask for."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from .. import backends
from ..common.options import one_of
from ..explainer import Explainer
from ..parameters import ENGINES
from ..shapley.lide_limits import DEFAULT_MAX_WORK
from ..surrogate.links import LINKS
from . import cluster, file_options
from .file_options import SEVERAL, LoadedColumns
from .terminal import printable

AddArgument = Callable[..., argparse.Action]


def several(metavar: str) -> dict[str, Any]:
    """The settings of an option that takes a list."""
    return SEVERAL | {"metavar": metavar}


def _bins(text: str) -> tuple[str, int]:
    name, _, count = text.rpartition("=")
    if not count.isdecimal() or not 2 <= int(count) <= 1000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count from 2 to 1000, alone or as COL=N")
    return name, int(count)


def _group(text: str) -> tuple[str, list[str]]:
    name, _, columns = text.partition("=")
    if not name or not columns:
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and its columns, such as address=city+zip")
    return name, columns.split("+")


def add_table_options(parser: argparse.ArgumentParser) -> AddArgument:
    """Register the file, and the options that say how it is read and prepared. Returns a way to add to the method's."""
    parser.add_argument("file", type=Path, help="or a Parquet folder or pattern, read by Dask")
    add = file_options.add_column_options(parser)
    add("--as-is", **SEVERAL, help="features never to bin, pool or leave out")
    add("--count", metavar="COL", help="how many rows each line of an aggregated table stands for")
    add("--weight", metavar="COL", help="survey or sampling weights, which change the means but not the evidence")
    add = parser.add_argument_group("method").add_argument
    quantiles = "quantile bins for columns of many numbers (default: the engine chooses)"
    add("--bins", **several("[COL=]N"), type=_bins, help=quantiles)
    add("--group", **several("NAME=COL+COL"), type=_group, help="columns to explain as one feature")
    add("--backend", choices=backends.NAMES, default="auto")
    file_options.add_options(parser)
    cluster.add_option(parser)
    return add


def add_fit_options(parser: argparse.ArgumentParser) -> None:
    """Register those, and an explainer's own."""
    add = add_table_options(parser)
    add("--top", type=int, metavar="N", help="the most features to explain (default: all; under LIDE, 8)")
    add("--always-include", **SEVERAL, help="features to select whatever their rank")
    add("--engine", default=ENGINES[0], metavar="{" + ",".join(ENGINES) + "}", help="default: %(default)s")
    add("--link", choices=LINKS, default="auto", help="the scale on which effects add up")
    add("--max-work", type=float, default=DEFAULT_MAX_WORK, metavar="N", help="default: %(default)g worths")
    add("--progress", action="store_true", help="show progress even if standard error is not a terminal")


def read_table(options: argparse.Namespace, also: Sequence[str]) -> LoadedColumns:
    """With these columns too, whatever --features names."""
    groups = dict(options.group)
    in_groups = [column for columns in groups.values() for column in columns]
    beside_features = [name for name in (options.count, options.weight) if name]
    named = [name for name in also if name not in groups]
    found = file_options.read_columns(options, [*named, *in_groups, *beside_features], options.as_is)
    pa.default_memory_pool().release_unused()  # It held the file's text.
    return found


def table_arguments(found: LoadedColumns, options: argparse.Namespace) -> dict[str, Any]:
    """Those that `fit` and `explain_gap` share."""
    sheet = found.sheet
    bins: dict = {sheet.find(name) if name else None: count for name, count in options.bins}
    bins |= dict.fromkeys(file_options.named(sheet, options.as_is), False)
    return {
        "feature_cols": found.features,
        "id_col": found.id,
        "count_col": options.count and sheet.find(options.count),
        "weight_col": options.weight and sheet.find(options.weight),
        "target_type": options.target_type,
        "groups": {name: file_options.named(sheet, columns) for name, columns in options.group},
        "bins": {name: wish for name, wish in bins.items() if name is None or name in found.df},
        "spelling": found.spelling,
    }


def new_explainer(options: argparse.Namespace) -> Explainer:
    """Raises ValueError for an option that is wrong whatever the file."""
    return Explainer(
        importance_engine=one_of("importance_engine", options.engine, ENGINES),
        number_of_features=options.top,
        link=options.link,
        verbose=options.progress or sys.stderr.isatty(),
        backend=options.backend,
        max_work=options.max_work,
    )


def fit(explainer: Explainer, options: argparse.Namespace) -> LoadedColumns:
    """Read the file, and fit it."""
    found = read_table(options, options.always_include)
    arguments = table_arguments(found, options)
    groups = [name for name in options.always_include if name in arguments["groups"]]
    columns = file_options.named(found.sheet, [name for name in options.always_include if name not in groups])
    explainer.fit(found.df, target_cols=found.targets, always_include=groups + columns, **arguments)
    explainer.reading = found.reading or explainer.reading
    return found


def what_was_read(found: LoadedColumns, options: argparse.Namespace) -> str:
    """The size of the table, and the notes on it."""
    size = f"{found.df.npartitions:,} partitions" if cluster.wanted(options) else f"{len(found.df):,} rows"
    return "\n".join([f"Read {size}.", *map(printable, found.notes)])

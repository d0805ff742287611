"""The options of the commands that fit a table, and their translation into the library's arguments."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ..common.options import check_choice
from ..explainer import Explainer
from ..parameters import ENGINES
from ..shapley.lide_limits import DEFAULT_MAX_WORK
from ..surrogate.links import LINK_CHOICES
from . import cluster, file_options, shared_options
from .file_options import COLUMN_LIST, LoadedColumns
from .shared_options import AddArgument, several
from .terminal import printable


def _parse_bins(text: str) -> tuple[str, int]:
    """Return the column and the count in `COL=N`. The column is empty for a bare `N`, which applies to all."""
    name, _, count = text.rpartition("=")
    if not count.isdecimal() or not 2 <= int(count) <= 1000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count from 2 to 1000, alone or as COL=N")
    return name, int(count)


def _parse_group(text: str) -> tuple[str, list[str]]:
    """Return the name and the columns in `NAME=COL+COL`."""
    name, _, columns = text.partition("=")
    if not name or not columns:
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and its columns, such as address=city+zip")
    return name, columns.split("+")


def add_table_options(parser: argparse.ArgumentParser) -> AddArgument:
    """Declare the file, and the options that say how it is read and prepared.

    Return the `add_argument` of the group "method", so that a command can add to that group.
    """
    shared_options.add_data_file(parser.add_argument)
    add = file_options.add_column_options(parser)
    add("--as-is", **COLUMN_LIST, help="columns never to bin, to pool, or to take for identifiers")
    shared_options.add_count(add)
    add("--weight", metavar="COL", help="the column of survey or sampling weights, which do not count as extra rows")
    add = parser.add_argument_group("method").add_argument
    add(
        "--bins",
        **several("[COL=]N"),
        type=_parse_bins,
        help="the number of quantile bins, for all binned columns or for one (default: the engine chooses)",
    )
    add(
        "--group",
        **several("NAME=COL+COL"),
        type=_parse_group,
        help="columns to explain as one feature, such as address=city+zip",
    )
    shared_options.add_backend(add)
    file_options.add_format_options(parser)
    cluster.add_scheduler_option(parser)
    return add


def add_fit_options(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `add_table_options`, and those of an Explainer."""
    add = add_table_options(parser)
    add("--top", type=int, metavar="N", help="the most features to explain (default: all; under LIDE, 8)")
    add("--always-include", **COLUMN_LIST, help="features to select whatever their rank")
    add(
        "--engine",
        default=ENGINES[0],
        metavar="{" + ",".join(ENGINES) + "}",
        help="how the Shapley values are computed (default: %(default)s)",
    )
    add("--link", choices=LINK_CHOICES, default="auto", help="the scale on which effects add up (default: auto)")
    add(
        "--max-work",
        type=float,
        default=DEFAULT_MAX_WORK,
        metavar="N",
        help="refuse a LIDE fit that needs more units of work than this (default: %(default)g)",
    )
    add("--progress", action="store_true", help="show progress even if standard error is not a terminal")


def read_table(options: argparse.Namespace, also: Sequence[str]) -> LoadedColumns:
    """Read the file's target and features, and the columns that other options name.

    The columns `also` are read too, whatever `--features` says. Names of groups among them are passed over.
    """
    groups = dict(options.group)
    in_groups = [column for columns in groups.values() for column in columns]
    beside_features = [name for name in (options.count, options.weight) if name]
    named = [name for name in also if name not in groups]
    loaded = file_options.read_columns(options, [*named, *in_groups, *beside_features], options.as_is)
    pa.default_memory_pool().release_unused()  # Arrow's pool would keep the memory of the file's text.
    return loaded


def table_arguments(loaded: LoadedColumns, options: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments that `Explainer.fit` and `explain_gap` share."""
    file_table = loaded.file_table
    bins: dict = {file_table.find(name) if name else None: count for name, count in options.bins}
    bins |= dict.fromkeys(file_options.find_columns(file_table, options.as_is), False)
    return {
        "feature_cols": loaded.features,
        "id_col": loaded.id,
        "count_col": options.count and file_table.find(options.count),
        "weight_col": options.weight and file_table.find(options.weight),
        "target_type": options.target_type,
        "groups": {name: file_options.find_columns(file_table, columns) for name, columns in options.group},
        "bins": {name: option for name, option in bins.items() if name is None or name in loaded.df},
        "spelling": loaded.spelling,
    }


def new_explainer(options: argparse.Namespace) -> Explainer:
    """Return an unfitted explainer. Call this before reading the file, so that a wrong option fails at once."""
    return Explainer(
        importance_engine=check_choice("importance_engine", options.engine, ENGINES),
        number_of_features=options.top,
        link=options.link,
        verbose=options.progress or sys.stderr.isatty(),
        backend=options.backend,
        max_work=options.max_work,
    )


def read_and_fit(explainer: Explainer, options: argparse.Namespace) -> LoadedColumns:
    """Read the file, fit the explainer to it, and return what was read."""
    loaded = read_table(options, options.always_include)
    arguments = table_arguments(loaded, options)
    groups = [name for name in options.always_include if name in arguments["groups"]]
    others = [name for name in options.always_include if name not in groups]
    columns = file_options.find_columns(loaded.file_table, others)
    explainer.fit(loaded.df, target_cols=loaded.targets, always_include=groups + columns, **arguments)
    explainer.reading = loaded.reading or explainer.reading
    return loaded


def what_was_read(loaded: LoadedColumns, options: argparse.Namespace) -> str:
    """Return lines that give the size of the table, and the notes made on reading it."""
    size = f"{loaded.df.npartitions:,} partitions" if cluster.uses_dask(options) else f"{len(loaded.df):,} rows"
    return "\n".join([f"Read {size}.", *map(printable, loaded.notes)])

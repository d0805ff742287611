"""`xaio-gpu segments`, and the options and output of segments that `xaio-gpu gap` shares."""

import argparse
import math
from collections.abc import Hashable
from typing import Any

import pandas as pd

from ..analyses.segments import segment_table
from ..analyses.segments.fit_segments import no_segments_sentence
from ..common.options import check_positive_int
from . import fit_options, shared_options
from .file_options import Commands
from .shared_options import AddArgument
from .terminal import json_rows, print_json, printable


def add_command(commands: Commands) -> None:
    parser = shared_options.new_command(
        commands, "segments", _run, "find the combinations of values for which the target stands out"
    )
    fit_options.add_fit_options(parser)
    add = parser.add_argument_group("segments").add_argument
    add(
        "--direction",
        choices=segment_table.SIGNS_BY_DIRECTION,
        default="both",
        help="look for segments whose target is high, low, or both (default: both)",
    )
    add_search_options(add)


def add_search_options(add: AddArgument) -> None:
    """Declare the options of a search for segments, with `--class` and `--json`."""
    add(
        "--class",
        dest="target_class",
        metavar="CLASS",
        help='the class whose rate is compared (default: the "yes" of two classes)',
    )
    add("--max-conditions", type=int, default=3, metavar="N", help="the most conditions in a segment (default: 3)")
    add("--min-rows", type=int, default=20, metavar="N", help="the fewest rows in a segment (default: 20)")
    add("--segments", type=int, default=10, metavar="N", help="the most segments to list (default: 10)")
    add("--json", action="store_true", help="print the result as JSON")


def search_arguments(options: argparse.Namespace) -> dict[str, Any]:
    """Return the checked keyword arguments that `Explainer.segments` and `explain_gap` share."""
    return {
        "max_conditions": check_positive_int("--max-conditions", options.max_conditions),
        "min_rows": check_positive_int("--min-rows", options.min_rows),
        "top": check_positive_int("--segments", options.segments),
    }


def _json_condition(value: Hashable) -> object:
    """Return a condition's value for JSON, which has no infinity. A range has null for an open end."""
    if isinstance(value, tuple):
        return list(map(_json_condition, value))
    if isinstance(value, pd.Interval):
        open_ends = (-math.inf, math.inf, pd.Timestamp.min, pd.Timestamp.max, pd.Timedelta.min, pd.Timedelta.max)
        low, high = (None if end in open_ends else end for end in (value.left, value.right))
        return {"low": low, "high": high, "closed": value.closed}
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def json_segments(table: pd.DataFrame) -> list[dict[str, object]]:
    """Return a table of segments as JSON objects."""
    conditions = [
        {str(name): _json_condition(value) for name, value in by_feature.items()} for by_feature in table["conditions"]
    ]
    return json_rows(table.assign(conditions=pd.Series(conditions, dtype=object)))


def numbered_segments(table: pd.DataFrame) -> str:
    """Return the segments' descriptions as a numbered list."""
    return "\n".join(f"{number:>2}. {printable(text)}" for number, text in enumerate(table["description"], 1))


def _run(options: argparse.Namespace) -> None:
    explainer = fit_options.new_explainer(options)
    search = search_arguments(options)
    # A wrong option should fail now, and not after the fit.
    segment_table.SearchOptions.of(options.direction, **search)
    loaded = fit_options.read_and_fit(explainer, options)
    table = explainer.segments(options.target_class, direction=options.direction, **search)
    if options.json:
        print_json({"fit_id": explainer.fit_id, "segments": json_segments(table), "notes": loaded.notes})
        return
    answer = numbered_segments(table) if len(table) else printable(no_segments_sentence(explainer.target))
    print(answer, fit_options.what_was_read(loaded, options), sep="\n\n")

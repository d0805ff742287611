"""The part of a saved file that holds the codebook, and the further columns that drift watches."""

import numpy as np

from ..encoding.bins import Edge
from ..encoding.codebook import Coding
from ..encoding.feature_groups import CompositeCoding, GroupCoding
from ..encoding.score_bands import BandCoding
from ..encoding.value_states import ColumnBaseline, ValueRange
from ..encoding.watched import WatchedColumn
from ..tables.column_forms import object_array
from ..text.labels import natural_key
from .json_values import Json, to_json, to_json_list


def _describe_group(coding: CompositeCoding) -> Json:
    if isinstance(coding, GroupCoding):
        return {"cells": coding.cells.tolist(), "rows": None if coding.rows is None else coding.rows.tolist()}
    assert isinstance(coding, BandCoding)
    tables = [[parts, table.tolist()] for parts, table in coding.tables.items()]
    return {"tables": tables, "thresholds": coding.thresholds.tolist()}


def _describe_baseline(baseline: ColumnBaseline | None) -> Json:
    if baseline is None:
        return None
    bounds = baseline.value_range
    return {
        "rows": baseline.rows,
        "missing": baseline.missing,
        "rare": baseline.rare,
        "lone": baseline.singletons,
        "span": bounds and to_json_list([bounds.low, bounds.high, bounds.least_positive]),
        "common": None if baseline.common is None else [to_json_list(pair) for pair in baseline.common],
        "allows_rounding": baseline.allows_rounding,
    }


def describe_coding(coding: Coding) -> Json:
    """Return one feature's entry in the saved codebook."""
    if isinstance(coding, CompositeCoding):
        parts = [describe_coding(part) for part in coding.parts]
        return {
            "name": to_json(coding.name),
            "labels": to_json_list(coding.labels),
            "usual": _describe_baseline(coding.baseline),
            "parts": parts,
            **_describe_group(coding),
        }
    return {
        "name": to_json(coding.name),
        "labels": to_json_list(coding.labels),
        "unit": coding.unit,
        "edges": None if coding.edges is None else [to_json_list([edge.value, edge.above]) for edge in coding.edges],
        "single": coding.is_float32,
        "pooled": coding.is_pooled,
        "exact": coding.matches_exactly,
        "zone": coding.zone,
        "apart": to_json_list(sorted(coding.distinct_variants, key=natural_key)),
        "usual": _describe_baseline(coding.baseline),
    }


def _read_range(entry: Json) -> ValueRange:
    low, high, least = entry
    return ValueRange(low=low, high=high, least_positive=least)


def _read_baseline(entry: Json) -> ColumnBaseline | None:
    return entry and ColumnBaseline(
        rows=entry["rows"],
        missing=entry["missing"],
        rare=entry["rare"],
        singletons=entry["lone"],
        value_range=entry["span"] and _read_range(entry["span"]),
        common=entry.get("common"),
        allows_rounding=entry.get("allows_rounding", False),
    )


def _read_group(entry: Json, shared: Json) -> CompositeCoding:
    parts = [read_coding(part) for part in entry["parts"]]
    if "tables" in entry:
        tables = {tuple(members): np.array(table) for members, table in entry["tables"]}
        return BandCoding(**shared, parts=parts, tables=tables, thresholds=np.array(entry["thresholds"]))
    rows = entry["rows"] and np.array(entry["rows"])
    return GroupCoding(**shared, parts=parts, cells=np.array(entry["cells"]), rows=rows)


def read_coding(entry: Json) -> Coding:
    """Return the coding that an entry of the saved codebook describes."""
    shared = {
        "name": entry["name"],
        "labels": object_array(entry["labels"]),
        "baseline": _read_baseline(entry["usual"]),
    }
    if "parts" in entry:
        return _read_group(entry, shared)
    return Coding(
        **shared,
        unit=entry.get("unit"),
        edges=entry["edges"] and [Edge(value=value, above=above) for value, above in entry["edges"]],
        is_float32=entry.get("single", False),
        is_pooled=entry.get("pooled", False),
        zone=entry.get("zone"),
        matches_exactly=entry.get("exact", False),
        distinct_variants=frozenset(entry["apart"]),
    )


def describe_watched(column: WatchedColumn) -> Json:
    """Return the entry of a column that is watched for drift in another coding than the codebook has."""
    return {"coding": describe_coding(column.coding), "rows": column.rows.tolist(), "mass": column.weight_sum.tolist()}


def read_watched(entry: Json) -> WatchedColumn:
    """Return the watched column that an entry describes."""
    return WatchedColumn(read_coding(entry["coding"]), np.array(entry["rows"]), np.array(entry["mass"]))

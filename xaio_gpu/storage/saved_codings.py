"""The codebook in a saved file."""

import numpy as np

from ..encoding.bins import Edge
from ..encoding.codebook import Coding
from ..encoding.feature_groups import CompositeCoding, GroupCoding
from ..encoding.score_bands import BandCoding
from ..encoding.value_states import ColumnBaseline, ValueRange
from ..tables.columns import objects
from ..text.labels import natural_key
from .json_values import Json, all_plain, plain


def _describe_group(coding: CompositeCoding) -> Json:
    if isinstance(coding, GroupCoding):
        return {"cells": coding.cells.tolist(), "rows": None if coding.rows is None else coding.rows.tolist()}
    assert isinstance(coding, BandCoding)
    tables = [[parts, table.tolist()] for parts, table in coding.tables.items()]
    return {"tables": tables, "thresholds": coding.thresholds.tolist()}


def _describe_usual(usual: ColumnBaseline | None) -> Json:
    if usual is None:
        return None
    return {
        "rows": usual.rows,
        "missing": usual.missing,
        "rare": usual.rare,
        "lone": usual.lone,
        "span": usual.span and all_plain(usual.span),
        "common": None if usual.common is None else [all_plain(pair) for pair in usual.common],
        "allows_rounding": usual.allows_rounding,
    }


def describe_coding(coding: Coding) -> Json:
    """Return one feature's entry."""
    if isinstance(coding, CompositeCoding):
        parts = [describe_coding(part) for part in coding.parts]
        return {
            "name": plain(coding.name),
            "labels": all_plain(coding.labels),
            "usual": _describe_usual(coding.usual),
            "parts": parts,
            **_describe_group(coding),
        }
    return {
        "name": plain(coding.name),
        "labels": all_plain(coding.labels),
        "unit": coding.unit,
        "edges": None if coding.edges is None else [all_plain(edge) for edge in coding.edges],
        "single": coding.single,
        "pooled": coding.pooled,
        "exact": coding.exact,
        "zone": coding.zone,
        "apart": all_plain(sorted(coding.apart, key=natural_key)),
        "usual": _describe_usual(coding.usual),
    }


def _read_usual(entry: Json) -> ColumnBaseline | None:
    return entry and ColumnBaseline(
        rows=entry["rows"],
        missing=entry["missing"],
        rare=entry["rare"],
        lone=entry["lone"],
        span=entry["span"] and ValueRange(*entry["span"]),
        common=entry.get("common"),
        allows_rounding=entry.get("allows_rounding", False),
    )


def _read_group(entry: Json, common: Json) -> CompositeCoding:
    parts = [read_coding(part) for part in entry["parts"]]
    if "tables" in entry:
        tables = {tuple(members): np.array(table) for members, table in entry["tables"]}
        return BandCoding(**common, parts=parts, tables=tables, thresholds=np.array(entry["thresholds"]))
    rows = entry["rows"] and np.array(entry["rows"])
    return GroupCoding(**common, parts=parts, cells=np.array(entry["cells"]), rows=rows)


def read_coding(entry: Json) -> Coding:
    """Return the coding that an entry describes."""
    common = {"name": entry["name"], "labels": objects(entry["labels"]), "usual": _read_usual(entry["usual"])}
    if "parts" in entry:
        return _read_group(entry, common)
    return Coding(
        **common,
        unit=entry["unit"],
        edges=entry["edges"] and [Edge(*edge) for edge in entry["edges"]],
        single=entry["single"],
        pooled=entry["pooled"],
        zone=entry["zone"],
        exact=entry["exact"],
        apart=frozenset(entry["apart"]),
    )

"""The part of a saved file that holds the patterns of a LIDE fit, or of an older default fit."""

import math
from typing import Any

import numpy as np

from ..backends.game import Game
from ..encoding.codebook import Coding
from ..engine.older_fits import Prior, PriorTables
from ..engine.pattern_engine import PatternEngine
from .json_values import Arrays, Json


def _joined(tables: PriorTables) -> np.ndarray:
    """Return a prior's tables as one array [target, cell], one table after another."""
    return np.hstack([table.reshape(len(table), -1) for table in tables.values()])


def describe_patterns(engine: PatternEngine) -> tuple[Json, Arrays]:
    """Return an engine's keys of the description, and its arrays."""
    game, prior = engine.game, engine.prior
    arrays = {
        "codes": game.codes,
        "count": game.count,
        "total": game.total,
        "own": game.full_worth,
        "base": game.base,
        "values": engine.values,
    }
    if engine.weight_name is not None:
        arrays["support"] = engine.support
    description: Json = {"places": engine.game_positions, "scale": game.scale, "prior": None}
    if prior:
        curve = {"margin": prior.margin, "terms": list(prior.curve)} if prior.curve else None
        description["prior"] = {
            "strength": prior.strength,
            "least": prior.min_count,
            "ceiling": prior.ceiling,
            "terms": list(prior.tables),
            "curve": curve,
        }
        arrays["prior"] = _joined(prior.tables)
        if prior.curve:
            arrays["curve"] = _joined(prior.curve)
    return description, arrays


def _read_prior_tables(entry: Json, values: np.ndarray, levels: list[int]) -> PriorTables:
    shapes = {tuple(term): [levels[j] for j in term] for term in entry["terms"]}
    tables = np.split(values, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1], axis=1)
    return {term: table.reshape(len(table), *shapes[term]) for term, table in zip(shapes, tables, strict=True)}


def _read_prior(entry: Json, arrays: Arrays, levels: list[int]) -> Prior:
    tables = _read_prior_tables(entry, arrays["prior"], levels)
    prior = Prior(strength=entry["strength"], min_count=entry["least"], tables=tables, ceiling=entry["ceiling"])
    curve = entry["curve"]
    if not curve:
        return prior
    return prior._replace(curve=_read_prior_tables(curve, arrays["curve"], levels), margin=curve["margin"])


def _with_baseline(coding: Coding, codes: np.ndarray, support: np.ndarray) -> Coding:
    """Return a coding with its baseline. Format 1 saves none, but its patterns give all of it except the range."""
    return coding if coding.baseline else coding.with_baseline(np.bincount(codes, support, coding.labels.size))


def read_patterns(description: Json, arrays: Arrays, codebook: list[Coding], **shared: Any) -> PatternEngine:
    """Return the engine that a file holds. `shared` has the other fields of every `FittedEngine`."""
    positions = description["places"]
    levels = [codebook[feature].labels.size for feature in np.argsort(positions)]
    game = Game(
        codes=arrays["codes"],
        levels=levels,
        count=arrays["count"],
        total=arrays["total"],
        scale=description["scale"],
        full_worth=arrays["own"],
        base=arrays["base"],
    )
    support = arrays.get("support", game.count)
    return PatternEngine(
        **shared,
        codebook=[
            _with_baseline(coding, game.codes[position], support)
            for coding, position in zip(codebook, positions, strict=True)
        ],
        shares_residual=description["settings"]["engine"] == "LIDE",
        game_positions=positions,
        game=game,
        values=arrays["values"],
        support=support,
        prior=description["prior"] and _read_prior(description["prior"], arrays, levels),
    )

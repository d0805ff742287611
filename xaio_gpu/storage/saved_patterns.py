"""The part of a saved file that holds patterns: that of a LIDE fit, or of an older default fit."""

import math
from typing import Any

import numpy as np

from ..backends.game import Game
from ..encoding.codebook import Coding
from ..engine.older_fits import Prior, PriorTables
from ..engine.pattern_engine import PatternEngine
from .json_values import Arrays, Json


def _joined(tables: PriorTables) -> np.ndarray:
    return np.hstack([table.reshape(len(table), -1) for table in tables.values()])


def describe_patterns(engine: PatternEngine) -> tuple[Json, Arrays]:
    """Return its part of the description, and its arrays."""
    game, prior = engine.game, engine.prior
    arrays = {
        "codes": game.codes,
        "count": game.count,
        "total": game.total,
        "own": game.own,
        "base": game.base,
        "values": engine.values,
    }
    if engine.weight_name is not None:
        arrays["support"] = engine.support
    described: Json = {"places": engine.positions, "scale": game.scale, "prior": None}
    if prior:
        curve = {"margin": prior.margin, "terms": list(prior.curve)} if prior.curve else None
        rule: Json = {"strength": prior.strength, "least": prior.least, "ceiling": prior.ceiling}
        described["prior"] = rule | {"terms": list(prior.tables), "curve": curve}
        arrays |= {name: _joined(one) for name, one in (("prior", prior.tables), ("curve", prior.curve)) if one}
    return described, arrays


def _read_tables(described: Json, values: np.ndarray, levels: list[int]) -> PriorTables:
    shapes = {tuple(term): [levels[j] for j in term] for term in described["terms"]}
    tables = np.split(values, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1], axis=1)
    return {term: table.reshape(len(table), *shapes[term]) for term, table in zip(shapes, tables, strict=True)}


def _read_prior(described: Json, arrays: Arrays, levels: list[int]) -> Prior:
    tables = _read_tables(described, arrays["prior"], levels)
    prior = Prior(described["strength"], described["least"], tables, described["ceiling"])
    curve = described["curve"]
    return (
        prior._replace(curve=_read_tables(curve, arrays["curve"], levels), margin=curve["margin"]) if curve else prior
    )


def _with_usual(coding: Coding, codes: np.ndarray, support: np.ndarray) -> Coding:
    """Format 1 does not say what is usual, but its patterns show all of that except a span."""
    return coding if coding.usual else coding.counted(np.bincount(codes, support, coding.labels.size))


def read_patterns(described: Json, arrays: Arrays, codebook: list[Coding], **common: Any) -> PatternEngine:
    """Return the history, given what every history has."""
    positions = described["places"]
    levels = [codebook[feature].labels.size for feature in np.argsort(positions)]
    game = Game(
        arrays["codes"], levels, arrays["count"], arrays["total"], described["scale"], arrays["own"], arrays["base"]
    )
    support = arrays.get("support", game.count)
    return PatternEngine(
        **common,
        codebook=[
            _with_usual(coding, game.codes[position], support)
            for coding, position in zip(codebook, positions, strict=True)
        ],
        shares_residual=described["settings"]["engine"] == "LIDE",
        positions=positions,
        game=game,
        values=arrays["values"],
        support=support,
        prior=described["prior"] and _read_prior(described["prior"], arrays, levels),
    )

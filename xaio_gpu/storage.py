"""The saved file. docs/file-format.md describes it; every version there must keep loading."""

import dataclasses
import hashlib
import io
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from .backends.arrays import Codes
from .backends.game import Game, Prior
from .engine.history import History
from .engine.selection import Ranking
from .engine.summary import Summary
from .files.writing import whole_file
from .fitting import Fit, Settings
from .prepare.bins import Edge
from .prepare.codebook import Coding
from .prepare.features import objects
from .prepare.targets import TargetForm
from .results.global_tables import GlobalTables
from .results.preparation import Line

MAGIC = b"XAIO_GPU"
VERSION = 1
_HEAD = len(MAGIC) + 4
_DIGEST = 32


def _plain(value: Any) -> Any:
    """A name or a label as JSON. Types that JSON lacks, such as intervals, become their text."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, tuple):
        return {"tuple": [_plain(part) for part in value]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _restored(found: dict[str, Any]) -> Any:
    if list(found) == ["tuple"] and isinstance(found["tuple"], list):
        return tuple(found["tuple"])
    return float(found["float"]) if list(found) == ["float"] and found["float"] in ("inf", "-inf", "nan") else found


def _contents(fit: Fit) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    history, overall, summary = fit.history, fit.overall, fit.overall.summary
    game = history.game
    target = history.target

    def plain(values: Any) -> list[Any]:
        return [_plain(value) for value in values]

    described = {
        "settings": {name: _plain(value) for name, value in dataclasses.asdict(fit.settings).items()},
        "backend": fit.backend,
        "reading": fit.reading,
        "preparation": [plain(line) for line in fit.preparation],
        "id": _plain(history.id_name),
        "target": {**dataclasses.asdict(target), "columns": plain(target.columns), "names": plain(target.names)},
        "candidates": plain(overall.candidates),
        "order": overall.ranking.order,
        "varying": overall.ranking.varying,
        "strata": plain(overall.strata_names),
        "selected": overall.selected,
        "places": history.places,
        "codebook": [
            {
                "labels": plain(coding.labels),
                "unit": coding.unit,
                "edges": None if coding.edges is None else [plain(edge) for edge in coding.edges],
                "single": coding.single,
                "pooled": coding.pooled,
            }
            for coding in history.codebook
        ],
        "scale": game.scale,
        "tolerance": summary.tolerance,
        "prior": game.prior and {"strength": game.prior.strength, "terms": list(game.prior.tables)},
    }
    arrays = {
        "codes": np.stack([feature.values for feature in game.features]),
        "count": game.count,
        "total": game.total,
        "own": game.own,
        "base": game.base,
        "values": history.values,
        "distances": overall.ranking.distances,
        "measured": overall.ranking.measured,
        "mean_size": summary.mean_size,
        "mean_by_level": np.hstack(summary.mean_by_level),
        "frequency": np.concatenate(summary.frequency),
        **({"prior": game.prior.values} if game.prior else {}),
    }
    return described, arrays


def _fit(described: dict[str, Any], arrays: Any) -> Fit:
    candidates, selected, places = described["candidates"], described["selected"], described["places"]
    codebook = [
        Coding(
            candidates[place],
            **{
                **entry,
                "labels": objects(entry["labels"]),
                "edges": entry["edges"] and [Edge(*e) for e in entry["edges"]],
            },
        )
        for place, entry in zip(selected, described["codebook"], strict=True)
    ]
    sizes = [coding.labels.size for coding in codebook]
    levels, cuts, prior = [sizes[feature] for feature in np.argsort(places)], np.cumsum(sizes)[:-1], None
    if described["prior"]:
        terms = [tuple(term) for term in described["prior"]["terms"]]
        tables = np.split(arrays["prior"], np.cumsum([math.prod(levels[j] for j in t) for t in terms])[:-1], axis=1)
        prior = Prior(described["prior"]["strength"], dict(zip(terms, tables, strict=True)), levels)
    features = [Codes(codes, size) for codes, size in zip(arrays["codes"], levels, strict=True)]
    game = Game(features, arrays["count"], arrays["total"], described["scale"], arrays["own"], arrays["base"], prior)
    target = TargetForm(**described["target"])

    ranking = Ranking(arrays["distances"], arrays["measured"], described["order"], described["varying"])
    by_level, frequency = np.split(arrays["mean_by_level"], cuts, axis=1), np.split(arrays["frequency"], cuts)
    summary = Summary(arrays["mean_size"], by_level, frequency, described["tolerance"])
    labels = [coding.labels for coding in codebook]
    return Fit(
        settings=Settings(**described["settings"]),
        backend=described["backend"],
        preparation=[Line(*line) for line in described["preparation"]],
        overall=GlobalTables(candidates, selected, labels, target.names, described["strata"], ranking, summary),
        history=History(codebook, places, target, described["id"], game, arrays["values"]),
        per_row=None,
        reading=described["reading"],
    )


def save(fit: Fit, path: str | os.PathLike) -> None:
    """Write the file in one step: a reader sees the old one or the new one."""
    described, arrays = _contents(fit)
    body = io.BytesIO()
    np.savez(body, description=np.frombuffer(json.dumps(described, allow_nan=False).encode(), np.uint8), **arrays)  # type: ignore[arg-type]
    with whole_file(Path(path)) as staged, staged.open("wb") as file:
        file.write(MAGIC + VERSION.to_bytes(4, "little") + hashlib.sha256(body.getbuffer()).digest())
        file.write(body.getbuffer())


def load(path: str | os.PathLike) -> Fit:
    """Read a saved fit. Raises ValueError if the file is not one, is damaged, or is newer than this version."""
    with Path(path).open("rb") as file:
        head = file.read(_HEAD + _DIGEST)
        if not head or not head.startswith(MAGIC[: len(head)]):
            raise ValueError(f"{path} is not a saved explainer. Give the file that `save` or --save wrote.")
        if (version := int.from_bytes(head[len(MAGIC) : _HEAD], "little")) > VERSION:
            raise ValueError(f"{path} has format {version}, and this xaio_gpu reads up to {VERSION}. Upgrade xaio_gpu.")
        body = file.read()
    if version < 1 or hashlib.sha256(body).digest() != head[_HEAD:]:
        raise ValueError(f"{path} is cut off or altered: its checksum does not match. Copy or save it again.")
    with np.load(io.BytesIO(body), allow_pickle=False) as arrays:
        return _fit(json.loads(arrays["description"].tobytes(), object_hook=_restored), arrays)

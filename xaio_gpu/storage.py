"""The saved file. docs/file-format.md describes it; every version there must keep loading."""

import dataclasses
import hashlib
import io
import itertools
import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .backends.game import Game, Prior
from .engine.history import History
from .engine.selection import Ranking
from .engine.summary import Summary
from .engine.trust import SavedTrust
from .files.writing import whole_file
from .learning.findings import Finding
from .prepare.bands import BandCoding
from .prepare.bins import Edge
from .prepare.codebook import Coding
from .prepare.groups import Composite, GroupCoding
from .prepare.labels import natural_key
from .prepare.spelling import Reading
from .prepare.target_form import TargetForm
from .prepare.usual import Span, Usual
from .prepare.wording import Phrase
from .prepare.zones import UTC_OR_LOCAL
from .results.fitted import Fit, Settings
from .results.global_tables import GlobalTables
from .results.preparation import Line, Omitted
from .sources.columns import objects

MAGIC = b"XAIO_GPU"
VERSION = 3
_HEAD = len(MAGIC) + 4
_DIGEST = 32

Json = Any
Arrays = Mapping[str, np.ndarray]


def _plain(value: object) -> Json:
    """A name or a label as JSON. Types that JSON lacks, such as intervals, become their text."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, tuple):
        return {"tuple": _all_plain(value)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _all_plain(values: Iterable[object]) -> list[Json]:
    return [_plain(value) for value in values]


def _restored(found: dict[str, Json]) -> object:
    if list(found) == ["tuple"] and isinstance(found["tuple"], list):
        return tuple(found["tuple"])
    return float(found["float"]) if list(found) == ["float"] and found["float"] in ("inf", "-inf", "nan") else found


def _describe_settings(fit: Fit) -> Json:
    columns = {"count_col": fit.history.count_name, "weight_col": fit.history.weight_name}
    settings = dataclasses.asdict(fit.settings) | {key: name for key, name in columns.items() if name is not None}
    return {key: _plain(value) for key, value in settings.items()}


def _describe_reading(reading: Reading) -> Json:
    if reading == Reading():
        return {}
    described = {
        "missing": reading.missing,
        "keep_case": reading.keep_case,
        "fitted_marks": reading.marks,
        "fitted_orders": reading.orders,
    }
    by_column = {
        "column_marks": reading.column_marks,
        "years_from": reading.years_from,
        "in_minutes": reading.in_minutes,
    }
    return described | {key: value for key, value in by_column.items() if value}


def _describe_target(target: TargetForm) -> Json:
    return {
        "kind": target.kind,
        "columns": _all_plain(target.columns),
        "names": _all_plain(target.names),
        "mirrored": target.mirrored,
        "low": target.low,
        "high": target.high,
        "keeps_classless": target.keeps_classless,
        "adds_up": target.adds_up,
    }


def _describe_group(coding: Composite) -> Json:
    if isinstance(coding, GroupCoding):
        return {"cells": coding.cells.tolist(), "rows": None if coding.rows is None else coding.rows.tolist()}
    assert isinstance(coding, BandCoding)
    tables = [[parts, table.tolist()] for parts, table in coding.tables.items()]
    return {"tables": tables, "thresholds": coding.thresholds.tolist()}


def _describe_usual(usual: Usual | None) -> Json:
    if usual is None:
        return None
    common = None if usual.common is None else [_all_plain(pair) for pair in usual.common]
    return usual._asdict() | {"span": usual.span and _all_plain(usual.span), "common": common}


def _describe_coding(coding: Coding) -> Json:
    if isinstance(coding, Composite):
        parts = [_describe_coding(part) for part in coding.parts]
        return {
            "name": _plain(coding.name),
            "labels": _all_plain(coding.labels),
            "usual": _describe_usual(coding.usual),
            "parts": parts,
            **_describe_group(coding),
        }
    return {
        "name": _plain(coding.name),
        "labels": _all_plain(coding.labels),
        "unit": coding.unit,
        "edges": None if coding.edges is None else [_all_plain(edge) for edge in coding.edges],
        "single": coding.single,
        "pooled": coding.pooled,
        "exact": coding.exact,
        "zone": coding.zone,
        "apart": _all_plain(sorted(coding.apart, key=natural_key)),
        "usual": _describe_usual(coding.usual),
    }


def _describe_prior(prior: Prior) -> Json:
    return {
        "strength": prior.strength,
        "least": prior.least,
        "ceiling": prior.ceiling,
        "terms": list(prior.tables),
        "curve": prior.curve and {"margin": prior.margin, "terms": list(prior.curve.tables)},
    }


def _describe(fit: Fit) -> Json:
    history = fit.history
    overall = fit.overall
    prior = history.game.prior
    findings = fit.trust.findings
    return {
        "fit_id": history.origin.fit_id,
        "wording": [phrase._asdict() for phrase in history.wording],
        "settings": _describe_settings(fit),
        "backend": fit.backend,
        "reading": _describe_reading(history.reading),
        "preparation": [_all_plain(line[:-1]) for line in fit.preparation],
        "omitted": [line.omitted and _all_plain(line.omitted) for line in fit.preparation],
        "id": _plain(history.id_name),
        "target": _describe_target(history.target),
        "candidates": _all_plain(overall.candidates),
        "order": overall.ranking.order,
        "varying": overall.ranking.varying,
        "strata": _all_plain(overall.strata_names),
        "selected": overall.selected,
        "places": history.places,
        "codebook": [_describe_coding(coding) for coding in history.codebook],
        "scale": history.game.scale,
        "tolerance": overall.summary.tolerance,
        "prior": prior and _describe_prior(prior),
        "fidelity": _plain(fit.trust.fidelity),
        "findings": findings and [_all_plain(finding) for finding in findings],
    }


def _arrays(fit: Fit) -> Arrays:
    game = fit.history.game
    summary = fit.overall.summary
    arrays = {
        "codes": game.codes,
        "count": game.count,
        "total": game.total,
        "own": game.own,
        "base": game.base,
        "values": fit.history.values,
        "distances": fit.overall.ranking.distances,
        "measured": fit.overall.ranking.measured,
        "mean_size": summary.mean_size,
        "mean_by_level": np.hstack(summary.mean_by_level),
        "frequency": np.concatenate(summary.frequency),
    }
    if game.prior:
        arrays["prior"] = game.prior.values
    if game.prior and game.prior.curve:
        arrays["curve"] = game.prior.curve.values
    if fit.history.weight_name is not None:
        arrays["support"] = fit.history.support
        arrays["mass"] = np.concatenate(summary.mass)
    return arrays


def _from_format_1(described: Json) -> Json:
    """The description as format 2 has it. The arrays are the same in both."""
    codebook = []
    for place, entry in enumerate(described["codebook"]):
        # If the file does not say, a pool of text may hold other spellings, unless the command had tidied them.
        is_text = all(isinstance(label, str | None) for label in entry["labels"])
        may_be_exact = entry["pooled"] and is_text and not described["reading"]
        exact = described["exact"][place] if "exact" in described else may_be_exact
        name = described["candidates"][described["selected"][place]]
        codebook.append({**entry, "name": name, "exact": exact, "zone": None, "apart": [], "usual": None})
    return described | {
        "fit_id": None,
        "wording": [],
        "codebook": codebook,
        "target": {**described["target"], "keeps_classless": described.get("keeps_classless", False)},
        "prior": described["prior"] and {**described["prior"], "least": 1.0, "ceiling": 1.0, "curve": None},
        "fidelity": math.nan,
        "findings": None,
    }


def _coding_from_format_2(entry: Json) -> Json:
    """Format 2 ends a span with figures that are no longer used, and gives local times the zone UTC."""
    usual = entry["usual"]
    changes = {"usual": usual and usual | {"span": usual["span"] and usual["span"][:3]}}
    if "parts" in entry:
        changes["parts"] = list(map(_coding_from_format_2, entry["parts"]))
    elif entry["zone"] == "UTC":
        changes["zone"] = UTC_OR_LOCAL
    return entry | changes


def _from_format_2(described: Json) -> Json:
    """The description as format 3 has it."""
    return described | {"codebook": list(map(_coding_from_format_2, described["codebook"]))}


def _checksum(version: int, body: bytes | memoryview) -> bytes:
    """From format 3 on, it covers the format's number too."""
    digest = hashlib.sha256(_head(version) if version >= 3 else b"")
    digest.update(body)
    return digest.digest()


def _head(version: int) -> bytes:
    return MAGIC + version.to_bytes(4, "little")


def _read_usual(entry: Json) -> Usual | None:
    return entry and Usual(**entry | {"span": entry["span"] and Span(*entry["span"])})


def _read_group(entry: Json, common: Json) -> Composite:
    parts = [_read_coding(part) for part in entry["parts"]]
    if "tables" in entry:
        tables = {tuple(members): np.array(table) for members, table in entry["tables"]}
        return BandCoding(**common, parts=parts, tables=tables, thresholds=np.array(entry["thresholds"]))
    rows = entry["rows"] and np.array(entry["rows"])
    return GroupCoding(**common, parts=parts, cells=np.array(entry["cells"]), rows=rows)


def _read_coding(entry: Json) -> Coding:
    common = {"name": entry["name"], "labels": objects(entry["labels"]), "usual": _read_usual(entry["usual"])}
    if "parts" in entry:
        return _read_group(entry, common)
    edges = entry["edges"] and [Edge(*edge) for edge in entry["edges"]]
    return Coding(**entry | common | {"edges": edges, "apart": frozenset(entry["apart"])})


def _with_usual(coding: Coding, codes: np.ndarray, support: np.ndarray) -> Coding:
    """Format 1 does not say what is usual, but its patterns show all of that except a span."""
    return coding if coding.usual else coding.counted(np.bincount(codes, support, coding.labels.size))


def _read_tables(described: Json, values: np.ndarray, levels: list[int]) -> dict[tuple[int, ...], np.ndarray]:
    terms = [tuple(term) for term in described["terms"]]
    cells = [math.prod(levels[j] for j in term) for term in terms]
    return dict(zip(terms, np.split(values, np.cumsum(cells)[:-1], axis=1), strict=True))


def _read_prior(described: Json, arrays: Arrays, levels: list[int]) -> Prior:
    tables = _read_tables(described, arrays["prior"], levels)
    prior = Prior(described["strength"], described["least"], tables, levels, described["ceiling"])
    if described["curve"] is None:
        return prior
    curve = Prior(0.0, 1.0, _read_tables(described["curve"], arrays["curve"], levels), levels)
    return dataclasses.replace(prior, curve=curve, margin=described["curve"]["margin"])


def _read_game(described: Json, arrays: Arrays, levels: list[int]) -> Game:
    prior = described["prior"] and _read_prior(described["prior"], arrays, levels)
    sums = arrays["count"], arrays["total"], described["scale"], arrays["own"], arrays["base"]
    return Game(arrays["codes"], levels, *sums, prior)


def _read_history(described: Json, arrays: Arrays) -> History:
    codebook = [_read_coding(entry) for entry in described["codebook"]]
    levels = [codebook[feature].labels.size for feature in np.argsort(described["places"])]
    game = _read_game(described, arrays, levels)
    reading = {key.removeprefix("fitted_"): value for key, value in described["reading"].items()}
    support = arrays.get("support", game.count)
    by_feature = zip(codebook, described["places"], strict=True)
    columns = [*(line[0] for line in described["preparation"]), *described["candidates"]]
    return History(
        codebook=[_with_usual(coding, game.codes[place], support) for coding, place in by_feature],
        places=described["places"],
        target=TargetForm(**described["target"]),
        game=game,
        values=arrays["values"],
        support=support,
        shares_residual=described["settings"]["engine"] == "LIDE",
        columns=list(dict.fromkeys(columns)),
        id_name=described["id"],
        count_name=described["settings"].get("count_col"),
        weight_name=described["settings"].get("weight_col"),
        reading=Reading(**reading),
        wording=tuple(Phrase(**phrase) for phrase in described["wording"]),
        saved_id=described["fit_id"],
    )


def _read_overall(described: Json, arrays: Arrays, history: History) -> GlobalTables:
    labels = [coding.labels for coding in history.codebook]
    cuts = np.cumsum([known.size for known in labels])[:-1]
    summary = Summary(
        mean_size=arrays["mean_size"],
        mean_by_level=np.split(arrays["mean_by_level"], cuts, axis=1),
        frequency=np.split(arrays["frequency"], cuts),
        mass=np.split(arrays.get("mass", arrays["frequency"]), cuts),
        tolerance=described["tolerance"],
    )
    ranking = Ranking(arrays["distances"], arrays["measured"], described["order"], described["varying"])
    names = history.target.names, described["strata"]
    return GlobalTables(described["candidates"], described["selected"], labels, *names, ranking, summary)


def _read_preparation(described: Json) -> list[Line]:
    found = itertools.zip_longest(described["preparation"], described.get("omitted", ()))
    return [Line(*line)._replace(omitted=omitted and Omitted(*omitted)) for line, omitted in found]


def _read_fit(described: Json, arrays: Arrays) -> Fit:
    history = _read_history(described, arrays)
    findings = described["findings"]
    return Fit(
        settings=Settings(*(described["settings"][field.name] for field in dataclasses.fields(Settings))),
        backend=described["backend"],
        preparation=_read_preparation(described),
        overall=_read_overall(described, arrays, history),
        history=history,
        trust=SavedTrust(described["fidelity"], findings and [Finding(*finding) for finding in findings]),
        population=None,
    )


def save(fit: Fit, path: str | os.PathLike) -> None:
    """Write the file in one step: a reader sees the old one or the new one."""
    description = np.frombuffer(json.dumps(_describe(fit), allow_nan=False).encode(), np.uint8)
    body = io.BytesIO()
    np.savez(body, description=description, **_arrays(fit))  # type: ignore[arg-type]
    with whole_file(Path(path)) as staged, staged.open("wb") as file:
        file.write(_head(VERSION) + _checksum(VERSION, body.getbuffer()))
        file.write(body.getbuffer())


def load(path: str | os.PathLike) -> Fit:
    """Read a saved fit. Raises ValueError if the file is not one, is damaged, or is newer than this version."""
    with Path(path).open("rb") as file:
        head = file.read(_HEAD + _DIGEST)
        if not head or not head.startswith(MAGIC[: len(head)]):
            raise ValueError(f"{path} is not a saved explainer. Give the file that `save` or --save wrote.")
        version = int.from_bytes(head[len(MAGIC) : _HEAD], "little")
        if version > VERSION:
            raise ValueError(f"{path} has format {version}, and this xaio_gpu reads up to {VERSION}. Upgrade xaio_gpu.")
        body = file.read()
    if version < 1 or _checksum(version, body) != head[_HEAD:]:
        raise ValueError(f"{path} is cut off or altered: its checksum does not match. Copy or save it again.")
    with np.load(io.BytesIO(body), allow_pickle=False) as arrays:
        described = json.loads(arrays["description"].tobytes(), object_hook=_restored)
        for migrate in (_from_format_1, _from_format_2)[version - 1 :]:
            described = migrate(described)
        return _read_fit(described, arrays)

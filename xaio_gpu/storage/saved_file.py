"""Writes a fit to a file, and reads it.

Every key of the file is spelt out in this package, so that a field can be renamed without changing the format.
"""

import hashlib
import io
import itertools
import json
import os
from pathlib import Path

import numpy as np

from ..engine.diagnostics import SavedDiagnostics
from ..engine.fitted_engine import FittedEngine
from ..engine.pattern_engine import PatternEngine
from ..engine.summary import ImportanceSummary
from ..engine.table_engine import TableEngine
from ..files.writing import whole_file
from ..results.fit_result import Fit
from ..results.global_tables import GlobalTables
from ..selection.jensen_shannon import Ranking
from ..selection.preparation import ColumnFate, OmittedColumn
from ..surrogate.fidelity import Fidelity
from ..surrogate.significance import EffectTest
from .json_values import Arrays, Json, all_plain, plain, restored
from .migrations import migrated
from .saved_codings import describe_coding, read_coding
from .saved_options import (
    describe_phrase,
    describe_reading,
    describe_settings,
    describe_target,
    read_phrase,
    read_reading,
    read_settings,
    read_target,
)
from .saved_patterns import describe_patterns, read_patterns
from .saved_tables import describe_tables, read_tables

MAGIC = b"XAIO_GPU"
VERSION = 3
_HEAD = len(MAGIC) + 4
_DIGEST = 32


def _describe(fit: Fit) -> Json:
    engine = fit.engine
    overall = fit.overall
    effect_tests = fit.diagnostics.effect_tests
    return {
        "fit_id": engine.fit_info.fit_id,
        "wording": list(map(describe_phrase, engine.wording)),
        "settings": describe_settings(fit),
        "backend": fit.backend,
        "reading": describe_reading(engine.reading),
        "preparation": [all_plain(line[:-1]) for line in fit.preparation],
        "omitted": [line.omitted and all_plain(line.omitted) for line in fit.preparation],
        "id": plain(engine.id_name),
        "target": describe_target(engine.target),
        "candidates": all_plain(overall.candidates),
        "order": overall.ranking.order,
        "varying": overall.ranking.varying,
        "strata": all_plain(overall.strata_names),
        "selected": overall.selected,
        "codebook": [describe_coding(coding) for coding in engine.codebook],
        "tolerance": overall.summary.tolerance,
        "fidelity": all_plain(fit.diagnostics.fidelity),
        "findings": effect_tests and [all_plain(effect_test) for effect_test in effect_tests],
    }


def _arrays(fit: Fit) -> Arrays:
    summary = fit.overall.summary
    arrays = {
        "distances": fit.overall.ranking.distances,
        "measured": fit.overall.ranking.measured,
        "mean_size": summary.mean_size,
        "mean_by_level": np.hstack(summary.mean_by_level),
        "frequency": np.concatenate(summary.frequency),
    }
    if fit.engine.weight_name is not None:
        arrays["mass"] = np.concatenate(summary.weight_sum)
    return arrays


def _checksum(version: int, body: bytes | memoryview) -> bytes:
    """From format 3 on, it covers the format's number too."""
    digest = hashlib.sha256(_head(version) if version >= 3 else b"")
    digest.update(body)
    return digest.digest()


def _head(version: int) -> bytes:
    return MAGIC + version.to_bytes(4, "little")


def _read_engine(described: Json, arrays: Arrays) -> FittedEngine:
    columns = [*(line[0] for line in described["preparation"]), *described["candidates"]]
    return (read_tables if "tables" in described else read_patterns)(
        described,
        arrays,
        codebook=[read_coding(entry) for entry in described["codebook"]],
        target=read_target(described["target"]),
        columns=list(dict.fromkeys(columns)),
        id_name=described["id"],
        count_name=described["settings"].get("count_col"),
        weight_name=described["settings"].get("weight_col"),
        reading=read_reading(described["reading"]),
        wording=tuple(map(read_phrase, described["wording"])),
        saved_id=described["fit_id"],
    )


def _read_overall(described: Json, arrays: Arrays, engine: FittedEngine) -> GlobalTables:
    labels = [coding.labels for coding in engine.codebook]
    cuts = np.cumsum([known.size for known in labels])[:-1]
    summary = ImportanceSummary(
        mean_size=arrays["mean_size"],
        mean_by_level=np.split(arrays["mean_by_level"], cuts, axis=1),
        frequency=np.split(arrays["frequency"], cuts),
        weight_sum=np.split(arrays.get("mass", arrays["frequency"]), cuts),
        tolerance=described["tolerance"],
    )
    ranking = Ranking(arrays["distances"], arrays["measured"], described["order"], described["varying"])
    names = engine.target.names, described["strata"]
    return GlobalTables(described["candidates"], described["selected"], labels, *names, ranking, summary)


def _read_preparation(described: Json) -> list[ColumnFate]:
    found = itertools.zip_longest(described["preparation"], described.get("omitted", ()))
    return [ColumnFate(*line)._replace(omitted=omitted and OmittedColumn(*omitted)) for line, omitted in found]


def _read_fit(described: Json, arrays: Arrays) -> Fit:
    engine = _read_engine(described, arrays)
    effect_tests = described["findings"]
    return Fit(
        settings=read_settings(described["settings"]),
        backend=described["backend"],
        preparation=_read_preparation(described),
        overall=_read_overall(described, arrays, engine),
        engine=engine,
        diagnostics=SavedDiagnostics(
            Fidelity(*described["fidelity"]),
            effect_tests and [EffectTest(*effect_test) for effect_test in effect_tests],
        ),
        fitted_rows=None,
    )


def save(fit: Fit, path: str | os.PathLike) -> None:
    """Write the file in one step: a reader sees the old one or the new one."""
    engine = fit.engine
    assert isinstance(engine, TableEngine | PatternEngine)
    described, arrays = describe_tables(engine) if isinstance(engine, TableEngine) else describe_patterns(engine)
    description = np.frombuffer(json.dumps(_describe(fit) | described, allow_nan=False).encode(), np.uint8)
    body = io.BytesIO()
    np.savez(body, description=description, **_arrays(fit), **arrays)  # type: ignore[arg-type]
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
        described = json.loads(arrays["description"].tobytes(), object_hook=restored)
        return _read_fit(migrated(described, version), arrays)

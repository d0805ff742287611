"""The writing and reading of a saved file: its header, its checksum, and the archive that holds its parts."""

import hashlib
import io
import json
import os
from pathlib import Path

import numpy as np

from ..engine.fitted_engine import FittedEngine
from ..engine.pattern_engine import PatternEngine
from ..engine.table_engine import TableEngine
from ..files.writing import atomic_file
from ..results.fit_result import Fit
from .json_values import Arrays, Json, from_json_object, to_json, to_json_list
from .migrations import migrated
from .saved_codings import describe_coding, describe_watched, read_coding, read_watched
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
from .saved_results import (
    describe_diagnostics,
    describe_preparation,
    global_arrays,
    read_diagnostics,
    read_global_tables,
    read_preparation,
)
from .saved_tables import describe_tables, read_tables

MAGIC = b"XAIO_GPU"
VERSION = 3  # the format that `save` writes
_HEADER_BYTES = len(MAGIC) + 4  # the magic bytes and the format's number
_CHECKSUM_BYTES = 32


def _describe(fit: Fit) -> Json:
    """Return the keys of the description that every engine has."""
    engine = fit.engine
    tables = fit.global_tables
    return {
        "fit_id": engine.fit_info.fit_id,
        "wording": list(map(describe_phrase, engine.wording)),
        "settings": describe_settings(fit),
        "backend": fit.backend,
        "reading": describe_reading(engine.reading),
        **describe_preparation(fit.preparation),
        "id": to_json(engine.id_name),
        "target": describe_target(engine.target),
        "candidates": to_json_list(tables.candidates),
        "order": tables.ranking.order,
        "varying": tables.ranking.varying,
        "strata": to_json_list(tables.strata_names),
        "selected": tables.selected,
        "codebook": [describe_coding(coding) for coding in engine.codebook],
        "further": [describe_watched(column) for column in engine.further_columns],
        "tolerance": tables.summary.tolerance,
        **describe_diagnostics(fit.diagnostics),
    }


def _checksum(version: int, body: bytes | memoryview) -> bytes:
    """Return the SHA-256 of a file's archive. From format 3 on, it covers the header too."""
    digest = hashlib.sha256(_header(version) if version >= 3 else b"")
    digest.update(body)
    return digest.digest()


def _header(version: int) -> bytes:
    return MAGIC + version.to_bytes(4, "little")


def _read_engine(description: Json, arrays: Arrays) -> FittedEngine:
    columns = [*(column for column, *_ in description["preparation"]), *description["candidates"]]
    read = read_tables if "tables" in description else read_patterns
    return read(
        description,
        arrays,
        codebook=[read_coding(entry) for entry in description["codebook"]],
        further_columns=[read_watched(entry) for entry in description.get("further", ())],
        target=read_target(description["target"]),
        columns=list(dict.fromkeys(columns)),
        id_name=description["id"],
        count_name=description["settings"].get("count_col"),
        weight_name=description["settings"].get("weight_col"),
        reading=read_reading(description["reading"]),
        wording=tuple(map(read_phrase, description["wording"])),
        saved_id=description["fit_id"],
    )


def _read_fit(description: Json, arrays: Arrays) -> Fit:
    engine = _read_engine(description, arrays)
    return Fit(
        settings=read_settings(description["settings"]),
        backend=description["backend"],
        preparation=read_preparation(description),
        global_tables=read_global_tables(description, arrays, engine),
        engine=engine,
        diagnostics=read_diagnostics(description),
        fitted_rows=None,
    )


def save(fit: Fit, path: str | os.PathLike) -> None:
    """Write a fit to a file atomically: a reader sees either the old file or the new one."""
    engine = fit.engine
    assert isinstance(engine, TableEngine | PatternEngine)
    engine_keys, arrays = describe_tables(engine) if isinstance(engine, TableEngine) else describe_patterns(engine)
    description = np.frombuffer(json.dumps(_describe(fit) | engine_keys, allow_nan=False).encode(), np.uint8)
    body = io.BytesIO()
    np.savez(body, description=description, **global_arrays(fit), **arrays)  # type: ignore[arg-type]
    with atomic_file(Path(path)) as staged, staged.open("wb") as file:
        file.write(_header(VERSION) + _checksum(VERSION, body.getbuffer()))
        file.write(body.getbuffer())


def load(path: str | os.PathLike) -> Fit:
    """Read a saved fit. Raise ValueError if the file is not one, is damaged, or is newer than this version."""
    with Path(path).open("rb") as file:
        head = file.read(_HEADER_BYTES + _CHECKSUM_BYTES)
        if not head or not head.startswith(MAGIC[: len(head)]):
            raise ValueError(f"{path} is not a saved explainer. Give the file that `save` or --save wrote.")
        version = int.from_bytes(head[len(MAGIC) : _HEADER_BYTES], "little")
        if version > VERSION:
            raise ValueError(f"{path} has format {version}, and this xaio_gpu reads up to {VERSION}. Upgrade xaio_gpu.")
        body = file.read()
    if version < 1 or _checksum(version, body) != head[_HEADER_BYTES:]:
        raise ValueError(f"{path} is cut off or altered: its checksum does not match. Copy or save it again.")
    with np.load(io.BytesIO(body), allow_pickle=False) as arrays:
        description = json.loads(arrays["description"].tobytes(), object_hook=from_json_object)
        return _read_fit(migrated(description, version), arrays)

"""The first pass: rows, the form of the target, and a profile of each column."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..prepare import targets
from ..prepare.table import host_column
from . import profiles
from .passes import Part
from .profiles import Profile, View


@dataclass(frozen=True)
class Survey:
    """The first pass."""

    rows: int
    fitted: int
    classless: int
    telling: pd.DataFrame | None  # a few targets that `read_targets` takes for what it would take them all
    columns: list[Profile]


def _telling(frame: pd.DataFrame) -> pd.DataFrame:
    """Enough distinct targets to hold every class, and those that are extreme in each way that the form depends on."""
    frame = frame.drop_duplicates(ignore_index=True)
    values = np.stack(
        [pd.to_numeric(frame[name].astype(object), errors="coerce").to_numpy(float) for name in frame], axis=1
    )
    finite = np.nan_to_num(values, posinf=1e305, neginf=-1e305)
    won = finite.argmax(axis=1) if values.shape[1] > 1 else finite[:, 0] >= 0.5
    signs = [
        *finite.T,
        *-finite.T,
        *(finite % 1).T,
        *np.isnan(values).T,
        np.abs(finite.sum(axis=1) - 1),
        *(won == c for c in np.unique(won)),
    ]
    return frame.iloc[
        sorted({*range(min(len(frame), 4 * targets.MAX_CLASSES)), *(int(sign.argmax()) for sign in signs)})
    ]


def survey_part(part: Part, target_names: list[Hashable], names: list[Hashable]) -> Survey:
    """Of one partition."""
    if not part.rows:
        return Survey(part.table.rows, 0, 0, None, [Profile()] * len(names))
    columns = (part.table[name] for name in target_names)
    frame = pd.concat(map(host_column, columns), axis=1, keys=range(len(target_names)))
    found = [profiles.profile(part, View(name)) for name in names]
    return Survey(part.table.rows, part.rows, part.classless, _telling(part.only(frame)), found)


def add_surveys(names: list[Hashable], parts: list[Survey]) -> Survey:
    """Of several partitions."""
    frames = [part.telling for part in parts if part.telling is not None]
    return Survey(
        rows=sum(part.rows for part in parts),
        fitted=sum(part.fitted for part in parts),
        classless=sum(part.classless for part in parts),
        telling=_telling(pd.concat(frames)) if frames else None,
        columns=[profiles.combine(name, [part.columns[j] for part in parts]) for j, name in enumerate(names)],
    )

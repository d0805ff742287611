"""Reason codes and sentences, built once for each pair of pattern and explained class."""

import json
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..prepare.codebook import Coding
from ..prepare.features import value_names
from ..prepare.table import nearest_name
from ..prepare.targets import TargetForm

REASONS_IN_A_SENTENCE = 2


def reason_lists(values: np.ndarray, names: Sequence[Hashable], top_k: int) -> list[str]:
    """For each line of values[line, feature]: JSON with its `top_k` largest, and their percentage of Σ|value|."""
    sizes = np.abs(values)
    order = np.argsort(-sizes, axis=1, kind="stable")[:, :top_k]
    percent = (100 * sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)).round(6)
    cells = np.empty((*order.shape, 3), object)
    cells[:, :, 0] = np.array([json.dumps(str(name), ensure_ascii=False) for name in names], object)[order]
    cells[:, :, 1], cells[:, :, 2] = (np.take_along_axis(part, order, axis=1) for part in (values, percent))
    layout = "[" + ",".join(['{"attr":%s,"val":%r,"pct":%r}'] * order.shape[1]) + "]"
    return [layout % tuple(line) for line in cells.reshape(len(order), 3 * order.shape[1]).tolist()]


def phrases(codebook: Sequence[Coding], labels: Sequence[np.ndarray], wording: Mapping[Any, str]) -> list[list[str]]:
    """Each feature-value in words. `wording` replaces some, by (feature, value) or by `<feature>_<value>`."""
    found: list[list[str]] = []
    unused, every_name = dict(wording), []
    for coding, known in zip(codebook, labels, strict=True):
        names = value_names(coding.name, known)
        every_name += names
        for key in ((coding.name, None), *value_names(coding.name, np.array([None]))):  # Any day may bring one.
            unused.pop(key, None)
        found.append([])
        for label, name in zip(known, names, strict=True):
            keys = [key for key in ((coding.name, label), name) if key in wording]
            found[-1].append(wording[keys[0]] if keys else coding.phrase(label))
            for key in keys:
                unused.pop(key, None)
    for key in unused:
        hint = nearest_name("_".join(map(str, key)) if isinstance(key, tuple) else key, every_name, "feature-values")
        raise ValueError(f"wording has the key {key!r}, which is not a value of an explained feature. {hint}")
    return found


def sentences(
    values: np.ndarray, codes: np.ndarray, targets: np.ndarray, worths: np.ndarray, base: np.ndarray, form: TargetForm,
    words: Sequence[Sequence[str]],
) -> list[str]:  # fmt: skip
    """For each line: where its worth stands against the base value, and the features that push it there most."""
    numeric, subjects = form.units != "probability", [form.title(target) for target in range(len(form.names))]
    scale, sign, unit = (1, "", "") if numeric else (100, "%", " points")
    higher, lower = ("higher", "lower") if form.kind in ("numeric", "score") else ("more likely", "less likely")
    prefix = f"{form.units} " * (form.kind in ("log-odds", "score"))
    # Enough decimals to tell a hundredth of a numeric target's range, or a tenth of a rare class's rate.
    steps = np.array(
        [(form.high - form.low) / 100] * len(base) if numeric else np.clip(10 * np.minimum(base, 1 - base), 1e-4, 1)
    )
    decimals = [max(0, -math.floor(math.log10(step) + 1e-9)) for step in steps]
    overall = [f"{scale * value:,.{digits}f}" for value, digits in zip(base, decimals, strict=True)]

    rises = worths >= base[targets]
    pushes = scale * np.where(rises[:, None], values, -values)
    order = np.argsort(-pushes, axis=1, kind="stable")[:, :REASONS_IN_A_SENTENCE]
    columns = (targets, scale * worths, rises, order, *(np.take_along_axis(x, order, axis=1) for x in (pushes, codes)))
    found = []
    for target, worth, up, features, sizes, levels in zip(*(column.tolist() for column in columns), strict=True):
        digits = decimals[target]
        if (shown := f"{worth:,.{digits}f}") == overall[target]:
            found.append(
                f"{subjects[target]} is {'the same' if numeric else 'as likely'} as overall ({prefix}{shown}{sign})."
            )
            continue
        reasons = [
            f"{words[j][level]} ({'+' if up else '-'}{size:,.{digits}f}{unit * (place == 0)})"
            for place, (j, size, level) in enumerate(zip(features, sizes, levels, strict=True))
            if place == 0 or round(size, digits) > 0
        ]
        found.append(
            f"{subjects[target]} is {higher if up else lower} "
            f"({prefix}{shown}{sign}, against {overall[target]}{sign} overall) mainly because {' and '.join(reasons)}."
        )
    return found

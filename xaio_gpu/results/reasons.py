"""Reason codes and sentences, built once for each pair of pattern and explained class."""

import json
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..prepare import bins
from ..prepare.codebook import Coding
from ..prepare.labels import OTHER, value_names
from ..prepare.target_form import TargetForm
from ..sources.table import nearest_name
from .explained import Explained, names_index

REASONS_IN_A_SENTENCE = 2

Wording = Mapping[str, str] | Mapping[tuple[Hashable, Hashable], str] | Mapping[Hashable, str]
"""Words for feature-values, by (feature, value) or by `<feature>_<value>`."""


def phrase(coding: Coding, label: Hashable) -> str:
    """A feature's value in words, for a sentence."""
    if label is None:
        return f"{coding.name} is missing"
    if coding.pooled and label == OTHER:
        return f"{coding.name} is rare"
    if coding.edges is not None and coding.unit:
        bin_labels = bins.labels(coding.edges, coding.unit)
        if label in bin_labels:
            label = bins.in_words(coding.edges, bin_labels.index(label), coding.unit)  # type: ignore[arg-type]
    is_long_float = isinstance(label, float) and len(str(label)) > 12
    return f"{coding.name} is {label:.6g}" if is_long_float else f"{coding.name} is {label}"


def _phrases(explained: Explained, wording: Wording) -> list[list[str]]:
    """Each feature-value in words, by feature and code. Raises ValueError for a key of `wording` that fits none."""
    given: dict[Hashable, str] = dict(wording)  # type: ignore[arg-type]
    found = []
    every_name = []
    valid_keys: set[Hashable] = set()
    for coding, labels in zip(explained.codebook, explained.labels, strict=True):
        names = value_names(coding.name, labels)
        pairs = [(coding.name, label) for label in labels]
        found.append(
            [given.get(pair, given.get(name, phrase(coding, pair[1]))) for pair, name in zip(pairs, names, strict=True)]
        )
        every_name += names
        if_missing = [(coding.name, None), *value_names(coding.name, np.array([None]))]  # Any day may bring one.
        valid_keys.update(names, pairs, if_missing)
    for key in given:
        if key not in valid_keys:
            spelled = "_".join(map(str, key)) if isinstance(key, tuple) else key
            hint = nearest_name(spelled, every_name, "feature-values")
            raise ValueError(f"wording has the key {key!r}, which is not a value of an explained feature. {hint}")
    return found


def _reason_lists(values: np.ndarray, names: Sequence[Hashable], top_k: int) -> list[str]:
    """For each line of values[line, feature]: JSON with its `top_k` largest, and their percentage of Σ|value|."""
    sizes = np.abs(values)
    order = np.argsort(-sizes, axis=1, kind="stable")[:, :top_k]
    percent = (100 * sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)).round(6)
    cells = np.empty((*order.shape, 3), object)
    cells[:, :, 0] = np.array([json.dumps(str(name), ensure_ascii=False) for name in names], object)[order]
    cells[:, :, 1] = np.take_along_axis(values, order, axis=1)
    cells[:, :, 2] = np.take_along_axis(percent, order, axis=1)
    layout = "[" + ",".join(['{"attr":%s,"val":%r,"pct":%r}'] * order.shape[1]) + "]"
    return [layout % tuple(line) for line in cells.reshape(len(order), 3 * order.shape[1]).tolist()]


@dataclass(frozen=True)
class _Voice:
    """How sentences speak of one class. Its numbers come already scaled, to percent for a probability."""

    subject: str
    decimals: int
    overall: str
    prefix: str  # of a worth
    percent: str  # after a worth
    points: str  # after the first push
    higher: str
    lower: str
    same: str

    @classmethod
    def of(cls, form: TargetForm, target: int, base: float) -> "_Voice":
        is_chance = form.units == "probability"
        # Enough decimals to tell a hundredth of a numeric target's range, or a tenth of a rare class's rate.
        step = min(max(10 * min(base, 1 - base), 1e-4), 1) if is_chance else (form.high - form.low) / 100
        decimals = max(0, -math.floor(math.log10(step) + 1e-9))
        is_amount = form.kind in ("numeric", "score")
        return cls(
            subject=form.title(target),
            decimals=decimals,
            overall=f"{100 * base if is_chance else base:,.{decimals}f}",
            prefix=f"{form.units} " if form.kind in ("log-odds", "score") else "",
            percent="%" if is_chance else "",
            points=" points" if is_chance else "",
            higher="higher" if is_amount else "more likely",
            lower="lower" if is_amount else "less likely",
            same="as likely" if is_chance else "the same",
        )

    def sentence(self, worth: float, rises: bool, words: list[str], pushes: list[float]) -> str:
        """Where a worth stands against the base value, and the feature-values that push it there most."""
        decimals = self.decimals
        shown = f"{worth:,.{decimals}f}"
        if shown == self.overall:
            return f"{self.subject} is {self.same} as overall ({self.prefix}{shown}{self.percent})."
        sign = "+" if rises else "-"
        because = f"{words[0]} ({sign}{pushes[0]:,.{decimals}f}{self.points})"
        for place in range(1, len(words)):
            if round(pushes[place], decimals) > 0:
                because += f" and {words[place]} ({sign}{pushes[place]:,.{decimals}f})"
        return (
            f"{self.subject} is {self.higher if rises else self.lower} "
            f"({self.prefix}{shown}{self.percent}, against {self.overall}{self.percent} overall) "
            f"mainly because {because}."
        )


def _sentences(
    explained: Explained, patterns: np.ndarray, classes: np.ndarray, worths: np.ndarray, wording: Wording
) -> list[str]:
    form = explained.target
    voices = [_Voice.of(form, target, base) for target, base in enumerate(explained.base_values.tolist())]
    scale = 100 if form.units == "probability" else 1
    values = explained.patterns.values[patterns, :, classes]
    rises = worths >= explained.base_values[classes]
    pushes = scale * np.where(rises[:, None], values, -values)
    order = np.argsort(-pushes, axis=1, kind="stable")[:, :REASONS_IN_A_SENTENCE]

    phrases = _phrases(explained, wording)
    first_phrase = np.cumsum([0, *map(len, phrases[:-1])])
    all_phrases = np.array([words for of_feature in phrases for words in of_feature], object)
    words = all_phrases[np.take_along_axis(explained.patterns.codes[patterns] + first_phrase, order, axis=1)]
    columns = (classes, scale * worths, rises, words, np.take_along_axis(pushes, order, axis=1))
    lines = zip(*(column.tolist() for column in columns), strict=True)
    return [voices[target].sentence(*line) for target, *line in lines]


def reason_codes(explained: Explained, top_k: int, wording: Wording) -> pd.DataFrame:
    """id, target, worth, REASON_CODE, sentence."""
    classes = explained.classes()
    kind, pattern_of_kind, class_of_kind = explained.kinds(classes)
    worths = explained.patterns.low + explained.patterns.worths[pattern_of_kind, class_of_kind]
    sentences = _sentences(explained, pattern_of_kind, class_of_kind, worths, wording)
    lists = _reason_lists(explained.patterns.values[pattern_of_kind, :, class_of_kind], explained.feature_names, top_k)
    return pd.DataFrame(
        {
            "id": explained.rows.ids.copy(deep=True),
            "target": names_index(explained.target.names).take(classes),
            "worth": worths[kind],
            # As objects, the rows of one pattern share their text instead of each holding a copy.
            "REASON_CODE": pd.Series(np.array(lists, object)[kind], dtype=object),
            "sentence": pd.Series(np.array(sentences, object)[kind], dtype=object),
        },
        copy=False,
    )

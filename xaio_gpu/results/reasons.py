"""Reason codes and sentences, built once for each pair of pattern and explained class."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from ..prepare import bins
from ..prepare.codebook import Coding
from ..prepare.labels import OTHER, label_text, value_names
from ..prepare.target_form import TargetForm
from ..sources.columns import objects
from ..sources.table import nearest_name
from .explained import Explained, names_index
from .reason_lists import reason_lists

REASONS_IN_A_SENTENCE = 2
KINDS_AT_A_TIME = 2**14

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


def _check_wording(explained: Explained, wording: Wording) -> None:
    """Raise ValueError for a key that fits no feature-value."""
    every_name = []
    valid_keys: set[Hashable] = set()
    for coding, labels in zip(explained.codebook, explained.labels, strict=True):
        names = value_names(coding.name, labels)
        every_name += names
        if_missing = [(coding.name, None), *value_names(coding.name, np.array([None]))]  # Any day may bring one.
        valid_keys.update(names, [(coding.name, label) for label in labels], if_missing)
    for key in wording:
        if key not in valid_keys:
            spelled = "_".join(map(str, key)) if isinstance(key, tuple) else key
            hint = nearest_name(spelled, every_name, "feature-values")
            raise ValueError(f"wording has the key {key!r}, which is not a value of an explained feature. {hint}")


def _words(explained: Explained, features: np.ndarray, codes: np.ndarray, wording: Wording) -> np.ndarray:
    """Each of these feature-values in words."""
    given: dict[Hashable, str] = dict(wording)  # type: ignore[arg-type]
    width = len(explained.codebook)
    which, distinct = pd.factorize((codes.astype(np.int64) * width + features).ravel())
    phrases = []
    for code, feature in (divmod(key, width) for key in distinct.tolist()):
        coding = explained.codebook[feature]
        label = explained.labels[feature][code]
        by_name = given.get(f"{coding.name}_{label_text(label)}", phrase(coding, label))
        phrases.append(given.get((coding.name, label), by_name))
    return objects(phrases)[which].reshape(codes.shape)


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

    def _rounded(self, numbers: np.ndarray) -> np.ndarray:
        """As text. Few are left once they are rounded, and each of those is formatted once."""
        which, distinct = pd.factorize(numbers.ravel().round(self.decimals) + 0.0, use_na_sentinel=False)
        return objects([f"{number:,.{self.decimals}f}" for number in distinct.tolist()])[which].reshape(numbers.shape)

    def sentences(self, worths: np.ndarray, rises: np.ndarray, words: np.ndarray, pushes: np.ndarray) -> np.ndarray:
        """Where each worth stands against the base value, and the feature-values that push it there most.

        `words` and `pushes` are [reason, line]. Adding arrays of objects joins their texts.
        """
        direction = rises.view(np.int8)
        shown = self._rounded(worths)
        reasons = words + (objects([" (-", " (+"])[direction] + self._rounded(pushes))
        because = reasons[0] + f"{self.points})"
        for reason, push in zip(reasons[1:], pushes[1:], strict=True):
            is_shown = push.round(self.decimals) > 0
            because[is_shown] += " and " + reason[is_shown] + ")"
        opening = objects([f"{self.subject} is {way} ({self.prefix}" for way in (self.lower, self.higher)])[direction]
        against = f"{self.percent}, against {self.overall}{self.percent} overall) mainly because "
        sentences = opening + shown + against + because + "."
        sentences[shown == self.overall] = (
            f"{self.subject} is {self.same} as overall ({self.prefix}{self.overall}{self.percent})."
        )
        return sentences


def _sentences(explained: Explained, patterns: np.ndarray, target: int, wording: Wording) -> np.ndarray:
    base = float(explained.base_values[target])
    scale = 100 if explained.target.units == "probability" else 1
    values = explained.patterns.values[patterns, :, target]
    worths = explained.patterns.low + explained.patterns.worths[patterns, target]
    rises = worths >= base
    pushes = scale * np.where(rises[:, None], values, -values)
    features = np.argsort(-pushes, axis=1, kind="stable")[:, :REASONS_IN_A_SENTENCE].T
    words = _words(explained, features, explained.patterns.codes[patterns, features], wording)
    voice = _Voice.of(explained.target, target, base)
    return voice.sentences(scale * worths, rises, words, pushes[np.arange(patterns.size), features])


def _in_arrow(texts: list[pa.Array | np.ndarray], kind: np.ndarray) -> pd.api.extensions.ExtensionArray:
    by_kind = pa.chunked_array(texts, pa.large_string()).combine_chunks()
    return pd.arrays.ArrowExtensionArray(pa.DictionaryArray.from_arrays(kind.astype(np.int32), by_kind))


def _as_objects(texts: list[pa.Array | np.ndarray], kind: np.ndarray) -> pd.Index:
    return pd.Index(np.concatenate([np.empty(0, object), *texts])[kind], dtype=object, copy=False)


def reason_codes(explained: Explained, top_k: int, wording: Wording, *, to_write: bool = False) -> pd.DataFrame:
    """id, target, worth, REASON_CODE, sentence. The rows of one kind share their text instead of each holding a copy:
    as Python's strings or, if it is only `to_write`, in an Arrow dictionary."""
    if wording:
        _check_wording(explained, wording)
    classes = explained.classes()
    kind, pattern_of_kind, class_of_kind = explained.kinds(classes)
    lists = []
    sentences = []
    for target in np.flatnonzero(np.bincount(class_of_kind)).tolist():
        of_class = pattern_of_kind[class_of_kind == target]
        for first in range(0, of_class.size, KINDS_AT_A_TIME):
            patterns = of_class[first : first + KINDS_AT_A_TIME]
            lists.append(reason_lists(explained.patterns.values[patterns, :, target], explained.feature_names, top_k))
            sentences.append(_sentences(explained, patterns, target, wording))
    place_of_kind = np.empty_like(class_of_kind)
    place_of_kind[np.argsort(class_of_kind, kind="stable")] = np.arange(class_of_kind.size)
    place = place_of_kind[kind]
    as_column = _in_arrow if to_write else _as_objects
    return pd.DataFrame(
        {
            "id": explained.rows.ids.copy(deep=True),
            "target": names_index(explained.target.names).take(classes),
            "worth": (explained.patterns.low + explained.patterns.worths[pattern_of_kind, class_of_kind])[kind],
            "REASON_CODE": as_column(lists, place),
            "sentence": as_column(sentences, place),
        },
        copy=False,
    )

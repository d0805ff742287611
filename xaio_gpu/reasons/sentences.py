"""The `sentence` column of reason codes: a row's worth against the base value, and the reasons that push one way.

The sentences of many rows are built at once, since adding NumPy arrays of strings, held as objects, joins the strings.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..encoding.target_form import TargetForm
from ..tables.column_forms import object_array
from .citing import CitedReasons
from .phrases import WordedReasons

_SEPARATORS = object_array([", ", " and "])
_SIGNS = object_array([" (-", " (+"])


def _choose(if_false_and_true: np.ndarray, condition: np.ndarray) -> np.ndarray:
    """Return the first of two texts where the condition is false, and the second where it is true."""
    return if_false_and_true[condition.view(np.int8)]


def _decimals(form: TargetForm, base: float, mean_deviation: float | None) -> int:
    """Return enough decimals to show a hundredth of a numeric target's range, or a tenth of a rare class's rate.

    Up to six more are added to show a fifth of `mean_deviation`, a typical row's distance from the base value.
    """
    is_probability = form.units == "probability"
    step = min(max(10 * min(base, 1 - base), 1e-4), 1) if is_probability else (form.high - form.low) / 100
    if mean_deviation:
        step = max(min(step, (100 if is_probability else 1) * mean_deviation / 5), step * 1e-6)
    return max(0, -math.floor(math.log10(step) + 1e-9))


@dataclass(frozen=True)
class SentenceBuilder:
    """The words and the number format of the sentences about one class, or about a numeric target."""

    subject: str
    base: float
    scale: int  # 100 for a probability, and otherwise 1
    decimals: int
    worth_prefix: str
    worth_unit: str
    push_unit: str  # Only the first push of a sentence has it.
    higher: str
    lower: str
    same: str
    because: str
    mean_qualifier: str

    @classmethod
    def of(
        cls, form: TargetForm, class_position: int, base: float, mean_deviation: float | None, *, cites_all: bool
    ) -> "SentenceBuilder":
        """Return the builder for one class.

        `mean_deviation` is the mean distance of a fitted row's worth from the base value. `cites_all` is false if a
        feature is excluded, and then the sentences do not claim that their reasons are the main ones.
        """
        is_probability = form.units == "probability"
        is_amount = form.kind in ("numeric", "score")
        return cls(
            subject=form.title(class_position),
            base=base,
            scale=100 if is_probability else 1,
            decimals=_decimals(form, base, mean_deviation),
            worth_prefix=f"{form.units} " if form.kind in ("log-odds", "score") else "",
            worth_unit="%" if is_probability else "",
            push_unit=" points" if is_probability else "",
            higher="higher" if is_amount else "more likely",
            lower="lower" if is_amount else "less likely",
            same="as likely" if is_probability else "the same",
            because=" mainly because " if cites_all else " because ",
            mean_qualifier=form.mean_qualifier,
        )

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        """Return the numbers as the sentences show them: scaled, rounded, and with no negative zero."""
        return (self.scale * numbers).round(self.decimals) + 0.0

    def _formatted(self, rounded: np.ndarray) -> np.ndarray:
        """Return rounded numbers as text. Few of them are distinct, and each of those is formatted once."""
        codes, distinct = pd.factorize(rounded.ravel(), use_na_sentinel=False)
        texts = object_array([f"{number:,.{self.decimals}f}" for number in distinct.tolist()])
        return texts[codes].reshape(rounded.shape)

    def disclaimers(self, scores: np.ndarray) -> np.ndarray:
        """Return the words that go before the sentences of rows whose reasons do not account for these scores."""
        ending = f"{self.worth_unit}, which the reasons do not account for. By the reasons alone, "
        return f"{self.subject} is " + self._formatted(self.rounded(scores)) + ending

    def without_zero_pushes(self, cited: CitedReasons) -> CitedReasons:
        """Return the reasons without those whose push would be shown as 0."""
        return cited._replace(is_cited=cited.is_cited & (self.rounded(cited.pushes) != 0))

    def _append_reasons(
        self, sentences: np.ndarray, conjunctions: np.ndarray, cited: CitedReasons, worded: WordedReasons
    ) -> None:
        """Append each row's conjunction and reasons to its sentence, in place."""
        sizes = self._formatted(np.abs(self.rounded(cited.pushes)))
        counts = cited.is_cited.sum(axis=1)
        plural_and_singular = object_array([f"{self.push_unit})", f"{self.push_unit.removesuffix('s')})"])
        for rank in range(counts.max()):
            rows = np.flatnonzero(counts > rank)
            ending: np.ndarray | str
            if rank == 0:
                opening = conjunctions[rows]
                ending = _choose(plural_and_singular, sizes[rows, 0] == "1")
            else:
                opening = _choose(_SEPARATORS, counts[rows] == rank + 1)
                ending = ")"
            push = _choose(_SIGNS, cited.pushes[rows, rank] > 0) + sizes[rows, rank]
            sentences[rows] += opening + worded.texts[worded.text_of_reason[rows, rank]] + push + ending

    def sentences(
        self, worths: np.ndarray, cited: CitedReasons, worded: WordedReasons, *, always_cite: bool
    ) -> np.ndarray:
        """Return a sentence for each worth, which compares it with the base value and gives its reasons.

        Reasons that agree with the comparison follow "because", and others follow "although". A worth that is shown as
        equal to the base value gets no reasons, unless `always_cite` is set.
        """
        is_higher = worths >= self.base
        formatted = self._formatted(self.rounded(np.append(worths, self.base)))
        worth_texts, base_text = formatted[:-1], formatted[-1]
        equals_base = worth_texts == base_text
        base_text += self.worth_unit
        openings = object_array(
            [f"{self.subject} is {word} ({self.worth_prefix}" for word in (self.lower, self.higher)]
        )
        comparison = f"{self.worth_unit}, against {base_text} {self.mean_qualifier})"
        sentences = _choose(openings, is_higher) + worth_texts + comparison
        as_overall = f"{self.same} as {self.mean_qualifier}"
        sentences[equals_base] = f"{self.subject} is {as_overall} ({self.worth_prefix}{base_text})"
        if not always_cite:
            cited = cited._replace(is_cited=cited.is_cited & ~equals_base[:, None])
        pushes_up = (cited.pushes[:, :1] > 0).any(axis=1)  # There is no first reason if every feature is excluded.
        agrees = (pushes_up == is_higher) & ~equals_base
        self._append_reasons(sentences, _choose(object_array([", although ", self.because]), agrees), cited, worded)
        return sentences + "."

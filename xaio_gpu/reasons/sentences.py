"""The `sentence` column of reason codes: a row's worth against the base value, and the reasons that push one way.

A sentence fills these slots of `Backend.join_texts`: a preamble; the comparison; a joint, a phrase and a push for each
reason; and a full stop.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from ..backends import Backend
from ..backends.reason_operations import NO_CLASS, CitedReasons
from ..encoding.target_form import TargetForm
from .distinct import map_distinct
from .phrases import WordedReasons

# Positions among a sentence's pieces. The first piece is empty.
_FULL_STOP = 1
_COMMA = 2  # " and " follows.
_ALTHOUGH = 4  # " because " follows.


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
    """The words and the number formats of the sentences about a target.

    A number is *shown* as a whole number of *ticks*, which are units of its last decimal.
    """

    form: TargetForm
    bases: np.ndarray  # [class]
    scale: int  # 100 for a probability, and otherwise 1
    decimals: list[int]  # [class]
    ticks_per_unit: np.ndarray  # [class]
    worth_prefix: str
    worth_unit: str
    push_unit: str  # Only the first push of a sentence has it.
    higher: str
    lower: str
    same: str
    because: str

    @classmethod
    def of(
        cls, form: TargetForm, bases: np.ndarray, mean_deviation: float | None, *, cites_all: bool
    ) -> "SentenceBuilder":
        """Return the builder for a target with these base values.

        `mean_deviation` is the mean distance of a fitted row's worth from the base value. `cites_all` is false if a
        feature is excluded, and then the sentences do not claim that their reasons are the main ones.
        """
        is_probability = form.units == "probability"
        higher, lower = "more likely", "less likely"
        if form.kind in ("numeric", "score"):
            higher, lower = "higher", "lower"
        elif form.kind == "log-odds" and len(form.names) > 2:  # A class's chance also depends on the others' scores.
            higher, lower = "scored higher", "scored lower"
        decimals = [_decimals(form, base, mean_deviation) for base in bases.tolist()]
        return cls(
            form=form,
            bases=bases,
            scale=100 if is_probability else 1,
            decimals=decimals,
            ticks_per_unit=np.array([float(f"1e{count}") for count in decimals]),
            worth_prefix=f"{form.units} " if form.kind in ("log-odds", "score") else "",
            worth_unit="%" if is_probability else "",
            push_unit=" points" if is_probability else "",
            higher=higher,
            lower=lower,
            same="as likely" if is_probability else "the same",
            because=" mainly because " if cites_all else " because ",
        )

    def ticks(self, numbers: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return numbers[..., row] as the sentences about each row's class show them, in ticks."""
        return np.rint(self.scale * numbers * self.ticks_per_unit[classes])

    def _formatted(self, class_position: int, ticks: float) -> str:
        number = ticks / self.ticks_per_unit.item(class_position) + 0.0  # Adding 0 turns −0 into 0.
        return f"{number:,.{self.decimals[class_position]}f}"

    def disclaimer(self, class_position: int, score_ticks: float) -> str:
        """Return the words that go before the sentence of a row whose reasons do not account for its score."""
        return (
            f"{self.form.title(class_position)} is {self._formatted(class_position, score_ticks)}{self.worth_unit}, "
            "which the reasons do not account for. By the reasons alone, "
        )

    def _comparison(self, class_position: int, ticks: float, base_ticks: float) -> str:
        if class_position == NO_CLASS:
            return ""
        subject = self.form.title(class_position)
        overall = self.form.mean_qualifier
        base = self._formatted(class_position, base_ticks) + self.worth_unit
        if ticks == base_ticks:
            return f"{subject} is {self.same} as {overall} ({self.worth_prefix}{base})"
        worth = self._formatted(class_position, ticks) + self.worth_unit
        direction = self.higher if ticks > base_ticks else self.lower
        return f"{subject} is {direction} ({self.worth_prefix}{worth}, against {base} {overall})"

    def _push(self, unit: str, class_position: int, ticks: float) -> str:
        size = self._formatted(class_position, abs(ticks))
        return f" ({'+' if ticks > 0 else '-'}{size}{unit.removesuffix('s') if size == '1' else unit})"

    def without_zero_pushes(self, cited: CitedReasons, classes: np.ndarray) -> CitedReasons:
        """Return the reasons without those whose push would be shown as 0."""
        return cited._replace(features=np.where(self.ticks(cited.pushes, classes), cited.features, -1))

    def sentences(
        self,
        classes: np.ndarray,
        worths: np.ndarray,
        cited: CitedReasons,
        worded: WordedReasons,
        preambles: tuple[np.ndarray, Sequence[str]],
        backend: Backend,
        *,
        always_cite: bool,
    ) -> pa.Array:
        """Return a sentence for each worth, which compares it with its class's base value and gives its reasons.

        Reasons that agree with the comparison follow "because", and others follow "although". A worth that is shown as
        equal to the base value gets no reasons, unless `always_cite` is set.

        Args:
            classes: Each row's class position. A row with NO_CLASS gets only its preamble.
            preambles: Each row's position among some texts, and those texts.
        """
        ranks, rows = cited.features.shape
        pieces = ["", ".", ", ", " and ", ", although ", self.because]
        choices = np.empty((3 * ranks + 3, rows), np.int32)

        def fill(slots: int | slice, positions: np.ndarray, texts: Sequence[str]) -> None:
            choices[slots] = positions + len(pieces)
            pieces.extend(texts)

        worth_ticks = self.ticks(worths, classes)
        base_ticks = self.ticks(self.bases[classes], classes)
        lead = worth_ticks - base_ticks
        push_ticks = self.ticks(cited.pushes, classes)
        is_cited = cited.features >= 0
        if not always_cite:
            is_cited &= lead != 0
        fill(0, *preambles)
        fill(1, *map_distinct(self._comparison, classes, worth_ticks, base_ticks))
        fill(slice(3, -1, 3), worded.positions[:ranks], [reason.text or "" for reason in worded.distinct])
        for rank in range(ranks):
            joint = 3 * rank + 2
            if rank:
                choices[joint] = _COMMA + (~is_cited[rank + 1] if rank + 1 < ranks else 1)
            else:
                choices[joint] = _ALTHOUGH + (push_ticks[0] * lead > 0)
            push = partial(self._push, "" if rank else self.push_unit)
            fill(joint + 2, *map_distinct(push, classes, np.where(is_cited[rank], push_ticks[rank], 0)))
            choices[joint : joint + 3] *= is_cited[rank]
        choices[-1] = _FULL_STOP * (classes != NO_CLASS)
        return backend.join_texts(pieces, choices, np.empty((0, rows)))

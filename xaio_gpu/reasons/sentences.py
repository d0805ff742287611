"""A row's explanation as one sentence, which argues one way."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..encoding.target_form import TargetForm
from ..tables.columns import objects
from .citing import CitedReasons
from .phrases import WordedReasons

_AND = objects([", ", " and "])
_SIGN = objects([" (-", " (+"])


@dataclass(frozen=True)
class SentenceBuilder:
    """How sentences speak of one class. Adding arrays of objects joins their texts."""

    subject: str
    base: float
    scale: int  # 100 for a probability
    decimals: int
    prefix: str  # of a worth
    percent: str  # after a worth
    points: str  # after the first push
    higher: str
    lower: str
    same: str
    because: str
    overall: str

    @classmethod
    def of(
        cls, form: TargetForm, target: int, base: float, spread: float | None, *, cites_all: bool
    ) -> "SentenceBuilder":
        """Unless it `cites_all` features, it does not claim that its reasons are the main ones."""
        is_chance = form.units == "probability"
        # Enough decimals to tell a hundredth of a numeric target's range, or a tenth of a rare class's rate.
        step = min(max(10 * min(base, 1 - base), 1e-4), 1) if is_chance else (form.high - form.low) / 100
        step = (
            max(min(step, (100 if is_chance else 1) * spread / 5), step * 1e-6) if spread else step
        )  # And a fifth of a usual row's move.
        is_amount = form.kind in ("numeric", "score")
        return cls(
            subject=form.title(target),
            base=base,
            scale=100 if is_chance else 1,
            decimals=max(0, -math.floor(math.log10(step) + 1e-9)),
            prefix=f"{form.units} " if form.kind in ("log-odds", "score") else "",
            percent="%" if is_chance else "",
            points=" points" if is_chance else "",
            higher="higher" if is_amount else "more likely",
            lower="lower" if is_amount else "less likely",
            same="as likely" if is_chance else "the same",
            because=" mainly because " if cites_all else " because ",
            overall=form.overall,
        )

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        """Return the figures as they are shown."""
        return (self.scale * numbers).round(self.decimals) + 0.0

    def _spelled(self, rounded: np.ndarray) -> np.ndarray:
        """Few numbers are left once they are rounded, and each of those is formatted once."""
        which, distinct = pd.factorize(rounded.ravel(), use_na_sentinel=False)
        return objects([f"{number:,.{self.decimals}f}" for number in distinct.tolist()])[which].reshape(rounded.shape)

    def disclaimers(self, scores: np.ndarray) -> np.ndarray:
        """Return the words that go before the sentences of rows whose reasons do not account for these scores."""
        ending = f"{self.percent}, which the reasons do not account for. By the reasons alone, "
        return f"{self.subject} is " + self._spelled(self.rounded(scores)) + ending

    def worth_saying(self, cited: CitedReasons) -> CitedReasons:
        """Without the reasons that round to nothing."""
        return cited._replace(is_there=cited.is_there & (self.rounded(cited.pushes) != 0))

    def _add_reasons(
        self, sentences: np.ndarray, links: np.ndarray, cited: CitedReasons, worded: WordedReasons
    ) -> None:
        sizes = self._spelled(np.abs(self.rounded(cited.pushes)))
        counts = cited.is_there.sum(axis=1)
        endings = objects([f"{self.points})", f"{self.points.removesuffix('s')})"])
        for position in range(counts.max()):
            lines = np.flatnonzero(counts > position)
            link = _AND[(counts[lines] == position + 1).view(np.int8)] if position else links[lines]
            push = _SIGN[(cited.pushes[lines, position] > 0).view(np.int8)] + sizes[lines, position]
            reason = link + worded.texts[worded.which[lines, position]] + push
            sentences[lines] += reason + (")" if position else endings[(sizes[lines, 0] == "1").view(np.int8)])

    def sentences(
        self, worths: np.ndarray, cited: CitedReasons, worded: WordedReasons, *, of_any_worth: bool
    ) -> np.ndarray:
        """Where each worth stands against the base value; `because` of reasons that agree, `although` of others.

        A worth that is as the base value gets no reasons, unless they are wanted `of_any_worth`.
        """
        rises = worths >= self.base
        spelled = self._spelled(self.rounded(np.append(worths, self.base)))
        overall = spelled[-1] + self.percent
        is_level = spelled[:-1] == spelled[-1]
        openings = objects([f"{self.subject} is {way} ({self.prefix}" for way in (self.lower, self.higher)])
        sentences = openings[rises.view(np.int8)] + spelled[:-1] + f"{self.percent}, against {overall} {self.overall})"
        sentences[is_level] = f"{self.subject} is {self.same} as {self.overall} ({self.prefix}{overall})"
        if not of_any_worth:
            cited = cited._replace(is_there=cited.is_there & ~is_level[:, None])
        agrees = ((cited.pushes[:, :1] > 0).any(axis=1) == rises) & ~is_level
        self._add_reasons(sentences, objects([", although ", self.because])[agrees.view(np.int8)], cited, worded)
        return sentences + "."

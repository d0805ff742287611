"""What a target is, apart from its rows."""

import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ..backends.arrays import Array
from ..tables.table import nearest_name
from ..text.labels import loose_key

TARGET_TYPES = ("auto", "classes", "probability", "numeric")
ANSWERS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
NEGATIONS = ("no", "not", "non")


def affirmed(names: Sequence[Hashable]) -> int | None:
    """Of two classes such as `fire` and `not fire`, the place of the first."""
    words = [re.split(r"[\s_-]+", str(name).casefold()) for name in names]
    for position in range(2 if len(names) == 2 else 0):
        negation, *rest = words[1 - position]
        if negation in NEGATIONS and rest == words[position]:
            return position
    return None


@dataclass(frozen=True)
class TargetForm:
    """The target's kind, its columns and its classes."""

    kind: str  # one of TARGET_TYPES; or, for a model's output, "log-odds" or "score"
    columns: list[Hashable]  # of the table
    names: list[Hashable]  # of the classes, or of the numeric target
    mirrored: bool = False  # two classes that add up to 1, so that the second needs no solve of its own
    low: float = 0.0
    high: float = 1.0
    keeps_classless: bool = False  # whether a row in which every class's column is 0 has a target all the same
    adds_up: bool = False  # whether the classes of every row add up to 1
    is_capped: bool = False  # whether a few values that stand far apart count as the nearest of the others

    @property
    def overall(self) -> str:
        """The words that follow its mean in a sentence."""
        return "overall, with a few wild values cut back" if self.is_capped else "overall"

    @property
    def needs_balancing(self) -> bool:
        """Whether the classes add up to 1, though each is solved by itself."""
        return self.adds_up and not self.mirrored

    @property
    def solved(self) -> int:
        """How many of the targets need a solve. They are the first ones."""
        return 1 if self.mirrored else len(self.names)

    @property
    def units(self) -> str:
        """What Shapley values of this target are measured in."""
        return {"numeric": "target", "log-odds": "log-odds", "score": "raw score"}.get(self.kind, "probability")

    @property
    def labelled(self) -> bool:
        """Whether one column names each row's class."""
        return self.kind == "classes" and len(self.columns) == 1

    @property
    def span(self) -> float:
        """The range, rounded up to a power of two, so that scaling by it loses nothing."""
        mantissa, exponent = math.frexp(self.high - self.low)
        return math.ldexp(1, exponent - (mantissa == 0.5))

    def scaled(self, values: Array) -> Array:
        """Values of the target, brought between 0 and 1."""
        return (values - self.low) / self.span if self.kind == "numeric" else values

    def _answers(self) -> list[bool]:
        """Whether each class is the "yes", if the classes are a yes and a no; else nothing."""
        answers = [ANSWERS.get(str(name).casefold()) for name in self.names]
        return [bool(answer) for answer in answers] if answers in ([True, False], [False, True]) else []

    @property
    def is_yes_or_no(self) -> bool:
        """Whether one of two classes is just the lack of the other."""
        return bool(self._answers()) or (len(self.names) == 2 and len(self.columns) == 1 and not self.labelled)

    def position(self, name: Hashable | None) -> int:
        """A class's place. By default, that of the "yes" of two, the second of two labels, or else the first."""
        if name is None:
            yes = self._answers().index(True) if self._answers() else affirmed(self.names)
            return int(len(self.names) == 2 and self.labelled) if yes is None else yes
        if name not in self.names:
            raise ValueError(f"There is no class {name!r}. {nearest_name(name, self.names, 'classes')}")
        return self.names.index(name)

    def find(self, spelled: Hashable) -> int | None:
        """The place of a class that is given by its name or title in any spelling or, of two, by a yes or a no."""
        titles = [self.title(position) for position in range(len(self.names))]
        for known, key in ((self.names, str), (self.names, loose_key), (titles, loose_key)):
            found = [position for position, name in enumerate(known) if key(name) == key(spelled)]
            if len(found) == 1:
                return found[0]
        answer = ANSWERS.get(str(spelled).strip().casefold().removesuffix(".0"))
        if answer is None or not self.is_yes_or_no:
            return None
        return self.position(None) if answer else 1 - self.position(None)

    def title(self, target: int | None) -> str:
        """A class in words, or the target as a whole."""
        if target is None:
            whole = " / ".join(map(str, self.columns)) if 0 < len(self.columns) < 4 else "the class"
            return whole if self.columns else "the model's output"
        name = self.names[target]
        if not self.labelled:
            return str(name) if self.columns or isinstance(name, str) else f"Class {name}"
        if self._answers():
            return f"{'' if self._answers()[target] else 'Not '}{self.columns[0]}"
        return f"{self.columns[0]} {'' if str(name).startswith(('<', '>')) else '= '}{name}"

    def reliability(self, residual: np.ndarray) -> np.ndarray:
        """1 − |residual| as a share of the range, to 2 decimals. An exact half goes to even."""
        return np.rint((100 * (1 - np.abs(residual) / (self.high - self.low))).round(6)) / 100

"""The description of a target: its kind, classes and range, without any of its rows."""

import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ..backends import NUMPY, Backend
from ..backends.arrays import Array
from ..tables.table import suggest_name
from ..text.labels import loose_key

TARGET_TYPES = ("auto", "classes", "probability", "numeric")
YES_NO_WORDS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
NEGATIONS = ("no", "not", "non")


def _unnegated_class(names: Sequence[Hashable]) -> int | None:
    """Return the position of `fire` among two classes such as `fire` and `not fire`, or None for any other classes."""
    if len(names) != 2:
        return None
    words = [re.split(r"[\s_-]+", str(name).casefold()) for name in names]
    for position in range(2):
        negation, *rest = words[1 - position]
        if negation in NEGATIONS and rest == words[position]:
            return position
    return None


@dataclass(frozen=True)
class TargetForm:
    """The target's kind, columns, classes and range."""

    kind: str  # one of TARGET_TYPES; or, for a model's output, "log-odds" or "score"
    columns: list[Hashable]  # the table's columns that hold it
    names: list[Hashable]  # of the classes, or of the numeric target
    mirrored: bool = False  # whether it has two classes that add up to 1, so that only the first is solved
    low: float = 0.0  # `low` and `high` bound a numeric target.
    high: float = 1.0
    keeps_classless: bool = False  # whether a row is kept even if every class's column is 0
    adds_up: bool = False  # whether the classes of every row add up to 1
    is_capped: bool = False  # whether a few outliers are capped at the most extreme ordinary value
    base_words: str = "overall"  # whom the base value is of, in words that can follow it

    @property
    def mean_qualifier(self) -> str:
        """The words that follow the target's mean in a sentence."""
        return "overall, with a few wild values cut back" if self.is_capped else self.base_words

    @property
    def needs_balancing(self) -> bool:
        """Whether the classes must add up to 1, although each is solved by itself."""
        return self.adds_up and not self.mirrored

    @property
    def solved_classes(self) -> int:
        """The number of classes whose games are solved. They are the first ones; a numeric target counts as one."""
        return 1 if self.mirrored else len(self.names)

    @property
    def units(self) -> str:
        """The units of the target's Shapley values."""
        return {"numeric": "target", "log-odds": "log-odds", "score": "raw score"}.get(self.kind, "probability")

    @property
    def has_label_column(self) -> bool:
        """Whether the target is one column that names each row's class."""
        return self.kind == "classes" and len(self.columns) == 1

    @property
    def is_constant(self) -> bool:
        """Whether the target is the same amount in every row, so that its total only counts the rows."""
        return self.kind == "numeric" and self.low == self.high

    @property
    def scale(self) -> float:
        """The width of the target's range, rounded up to a power of two, so that dividing by it is exact."""
        mantissa, exponent = math.frexp(self.high - self.low)
        return math.ldexp(1, exponent - 1 if mantissa == 0.5 else exponent)

    def scaled(self, values: Array, backend: Backend = NUMPY) -> Array:
        """Return values of the target, scaled to lie between 0 and 1."""
        if self.kind != "numeric":
            return values
        return backend.apply(np.divide, backend.apply(np.subtract, values, self.low), self.scale)

    def _answers(self) -> list[bool]:
        """Return whether each class is the "yes", if the classes are a yes and a no. Otherwise return an empty list."""
        answers = [YES_NO_WORDS.get(str(name).casefold()) for name in self.names]
        return [bool(answer) for answer in answers] if answers in ([True, False], [False, True]) else []

    @property
    def is_yes_or_no(self) -> bool:
        """Whether the target has two classes, of which one is just the absence of the other."""
        return bool(self._answers()) or (len(self.names) == 2 and len(self.columns) == 1 and not self.has_label_column)

    def class_position(self, name: Hashable | None) -> int:
        """Return the position of the class with this exact name, or raise ValueError.

        None stands for the default class: the "yes" of two classes, the second of two labels, or else the first.
        """
        if name is None:
            return self._default_position()
        if name not in self.names and self.kind == "numeric":
            raise ValueError(f"There is no class {name!r}, since {self.names[0]!r} is a number. Name no class.")
        if name not in self.names:
            raise ValueError(f"There is no class {name!r}. {suggest_name(name, self.names, 'classes')}")
        return self.names.index(name)

    def _default_position(self) -> int:
        answers = self._answers()
        yes = answers.index(True) if answers else _unnegated_class(self.names)
        if yes is not None:
            return yes
        return 1 if len(self.names) == 2 and self.has_label_column else 0

    def find_class(self, text: Hashable) -> int | None:
        """Return the position of the class that `text` refers to, or None.

        The text may be a class's name or title, loosely spelt. For a yes/no target, it may also be yes, no, true,
        false, 1 or 0.
        """
        titles = [self.title(position) for position in range(len(self.names))]
        for known, key in ((self.names, str), (self.names, loose_key), (titles, loose_key)):
            matches = [position for position, name in enumerate(known) if key(name) == key(text)]
            if len(matches) == 1:
                return matches[0]
        answer = YES_NO_WORDS.get(str(text).strip().casefold().removesuffix(".0"))
        if answer is None or not self.is_yes_or_no:
            return None
        yes = self._default_position()
        return yes if answer else 1 - yes

    def title(self, class_position: int | None) -> str:
        """Return a class in words, such as `Not survived` or `plan = basic`. For None, name the target as a whole."""
        if class_position is None:
            if not self.columns:
                return "the model's output"
            return " / ".join(map(str, self.columns)) if len(self.columns) < 4 else "the class"
        name = self.names[class_position]
        if not self.has_label_column:
            return str(name) if self.columns or isinstance(name, str) else f"Class {name}"
        column = self.columns[0]
        if answers := self._answers():
            return f"{column}" if answers[class_position] else f"Not {column}"
        return f"{column} {name}" if str(name).startswith(("<", ">")) else f"{column} = {name}"

    def reliability(self, residual: np.ndarray) -> np.ndarray:
        """Return 1 − |residual| / the target's range, rounded to two decimals. An exact half rounds to even."""
        return np.rint((100 * (1 - np.abs(residual) / (self.high - self.low))).round(6)) / 100

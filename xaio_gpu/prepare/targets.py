"""The target as numeric columns: one per class, or one for a numeric target."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from ..backends import Backend
from ..backends.arrays import Array, Codes, code_type, to_host
from .columns import Coded, Numbers, read_column
from .features import FEW_LEVELS, Feature, Treatment, encode, natural_key, read_amounts
from .table import Table, nearest_name

TARGET_TYPES = ("auto", "classes", "probability", "numeric")
FEW_INTEGERS = 10  # A column of no more whole numbers is taken for classes.
MAX_CLASSES = 100
_ANSWERS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}


@dataclass(frozen=True)
class TargetForm:
    """What the target is, apart from its rows."""

    kind: str  # one of TARGET_TYPES; or, for a model's output, "log-odds" or "score"
    columns: list[Hashable]  # of the table
    names: list[Hashable]  # of the classes, or of the numeric target
    mirrored: bool = False  # two classes that add up to 1, so that the second needs no solve of its own
    low: float = 0.0
    high: float = 1.0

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
        answers = [_ANSWERS.get(str(name).casefold()) for name in self.names]
        return [bool(answer) for answer in answers] if answers in ([True, False], [False, True]) else []

    def place(self, name: Hashable | None) -> int:
        """A class's place. By default, that of the "yes" of two, the second of two labels, or else the first."""
        if name is None:
            return self._answers().index(True) if self._answers() else int(len(self.names) == 2 and self.labelled)
        if name not in self.names:
            raise ValueError(f"There is no class {name!r}. {nearest_name(name, self.names, 'classes')}")
        return self.names.index(name)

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


@dataclass(frozen=True)
class Targets:
    """The target of the rows that have one. The arrays are copies, so the caller may change the table afterwards."""

    form: TargetForm
    columns: list[Array]  # all int8 if every value is 0 or 1, else all float64
    winner: Codes
    strata: Codes  # what selection tells apart: the winner, or the target's bins if no two classes win
    strata_names: list[Hashable]
    kept: Array | None  # a mask of the table's rows, if some have no target
    detail: str

    @property
    def binary(self) -> bool:
        """Whether every value is 0 or 1."""
        return bool(self.columns[0].dtype == np.int8)

    @property
    def solved(self) -> list[Array]:
        """The columns that need a solve."""
        return self.columns[:1] if self.form.mirrored else self.columns

    @property
    def rows(self) -> int:
        """How many rows have a target."""
        return self.winner.values.size

    def on_host(self) -> "Targets":
        """The same targets, in main memory."""
        winner = self.winner.on_host()
        return replace(
            self,
            columns=[to_host(column) for column in self.columns],
            winner=winner,
            strata=winner if self.strata is self.winner else self.strata.on_host(),
            kept=None if self.kept is None else to_host(self.kept),
        )


def read_targets(table: Table, names: Sequence[Hashable], kind: str, keep_classless: bool, backend: Backend) -> Targets:
    """Check and copy the target. Rows without one are left out."""
    columns = [read_column(name, table[name], backend) for name in names]
    if len(names) == 1:
        targets = _from_one_column(names[0], columns[0], kind, backend)
    elif kind == "numeric":
        raise ValueError(f"A numeric target is one column, but target_cols is {list(names)}. Fit once for each.")
    else:
        targets = _from_class_columns(names, columns, keep_classless, backend)
    return replace(targets, detail=targets.detail + left_out_note(table.rows, targets.rows))


def left_out_note(rows: int, fitted: int) -> str:
    """Counts the rows without a target, if there are any."""
    return f"; {rows - fitted:,} of {rows:,} rows have none: left out" * (fitted < rows)


def classless_note(rows: int) -> str:
    """Counts the rows that are kept with no class set, if there are any."""
    return f"; {rows:,} rows have no class set, and are kept, as XAIoGraphs keeps them" * (rows > 0)


def _rows_with_target(known: Array, names: Sequence[Hashable], backend: Backend) -> Array | None:
    if not backend.any(known):
        raise ValueError(f"No row has a target in {', '.join(map(repr, names))}. Check that it is the right column.")
    return None if backend.all(known) else known


def target_numbers(name: Hashable, column: Numbers | Coded, remedy: str, backend: Backend) -> Array:
    """A target column as numbers, with NaN for missing. Raises ValueError, with the remedy, for anything else."""
    if isinstance(column, Coded):
        used = 1 + np.flatnonzero(to_host(backend.tally(backend.pack([column.codes])))[1:])
        if all(isinstance(value, bool) for value in column.values(used[:3])):
            table = np.full(column.codes.size, np.nan)
            table[used] = column.values(used)
            return backend.take(backend.put(table), backend.pack([column.codes]).values)
        amounts = read_amounts(column, used, backend)
        if amounts is None or amounts[1]:
            example = column.values(used[-1:])[0] if amounts is None else next(iter(amounts[1].values()))
            raise ValueError(f"Target column {name!r} holds {example!r}, which is not a number. {remedy}")
        column = amounts[0]
    if column.unit != "number":
        raise ValueError(f"Target column {name!r} holds {column.unit}s. Turn them into numbers, such as days.")
    return column.values


def _check_range(name: Hashable, values: Array, low: float, high: float, remedy: str) -> None:
    if float(values.min()) < low or float(values.max()) > high:
        wrong = values.min() if float(values.min()) < low else values.max()
        raise ValueError(f"Target column {name!r} holds {float(wrong):g}. {remedy}")


def check_shares(name: Hashable, values: Array) -> None:
    """Raise ValueError unless these known values of a class's column lie between 0 and 1."""
    if values.size:
        _check_range(name, values, 0, 1, "A class's column holds 0/1 or probabilities.")


def _from_one_column(name: Hashable, column: Numbers | Coded, kind: str, backend: Backend) -> Targets:
    if kind == "classes" or (kind == "auto" and isinstance(column, Coded) and not _holds_amounts(column, backend)):
        return _from_labels(name, column, backend)
    values = target_numbers(name, column, "Mend it, or make it missing.", backend)
    kept = _rows_with_target(values == values, [name], backend)
    known = backend.convert(values if kept is None else backend.compress(values, kept), np.float64)
    low, high = float(known.min()), float(known.max())
    whole = values.dtype.kind != "f" or backend.are_whole(known)

    assumed = ""
    if kind == "auto" and whole:
        if high - low < FEW_INTEGERS or backend.distinct(known).size <= FEW_INTEGERS:
            targets = _from_labels(name, Numbers(values), backend)
            return replace(targets, detail=f"{targets.detail} (assumed, as they are a few whole numbers)")
        assumed = f" (assumed, as it has over {FEW_INTEGERS} whole numbers)"
    if low == high:
        raise ValueError(f"Target column {name!r} is {low:g} in every row, so there is nothing to explain.")

    if kind == "probability" or (kind == "auto" and low >= 0 and high <= 1):
        _check_range(name, known, 0, 1, "A probability lies between 0 and 1; for amounts, use target_type=numeric.")
        return _from_shares([name], [name, f"not {name}"], [known, 1 - known], kept, backend)
    _check_range(name, known, -1e300, 1e300, "Make it finite, or missing.")
    winner = Codes(backend.xp.zeros(known.size, np.int8), 1)
    form = TargetForm("numeric", [name], [name], low=low, high=high)
    return Targets(form, [known], winner, *_strata(name, known, backend), kept, f"from {low:g} to {high:g}{assumed}")


def _holds_amounts(column: Coded, backend: Backend) -> bool:
    used = np.arange(1, column.codes.size)
    if column.declared or (
        used.size <= FEW_INTEGERS and not any(isinstance(v, float | Decimal) for v in column.values(used))
    ):
        return False
    return read_amounts(column, used, backend) is not None


def _strata(name: Hashable, values: Array, backend: Backend) -> tuple[Codes, list[Hashable]]:
    binned = encode(name, Numbers(values), Treatment(forced=True), backend)
    assert isinstance(binned, Feature)
    return binned.codes, [f"{name} {label}" for label in binned.labels]


def _from_labels(name: Hashable, column: Numbers | Coded, backend: Backend) -> Targets:
    feature = encode(name, column, Treatment(untouched=True), backend)
    assert isinstance(feature, Feature)
    codes = backend.pack([feature.codes])
    named = np.array([label is not None and bool(str(label).strip()) for label in feature.labels])
    (used,) = np.nonzero(named & (to_host(backend.tally(codes)) > 0))
    kept = _rows_with_target(backend.take(backend.put(named), codes.values), [name], backend)
    whole = all(isinstance(label, float) and label.is_integer() for label in feature.labels[used])
    labels = [int(one) if whole else one.strip() if isinstance(one, str) else one for one in feature.labels[used]]
    by_text: dict[str, Hashable] = {}  # Labels that look the same, such as "no" and "no ", are one class.
    for label in labels:
        by_text.setdefault(str(label), label)
    classes = list(by_text.values())
    if isinstance(column, Coded) and not column.declared:
        classes.sort(key=natural_key)
    if len(classes) == 1:
        raise ValueError(f"Target column {name!r} has only the class {classes[0]!r}, so there is nothing to explain.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"Target column {name!r} has more than the limit of {MAX_CLASSES} classes, such as {classes[0]!r}. "
            "Check that it is the right column, or merge its rare classes."
        )
    new = np.zeros(codes.size, np.int64)
    new[used] = [classes.index(by_text[str(label)]) for label in labels]
    if kept is not None:
        codes = codes._replace(values=backend.compress(codes.values, kept))
    winner = backend.recode(codes, new)
    columns = [(winner.values == code).view(np.int8) for code in range(len(classes))]
    form = TargetForm("classes", [name], classes, mirrored=len(classes) == 2)
    return Targets(form, columns, winner, winner, classes, kept, _listed(classes))


def _listed(names: Sequence[Hashable]) -> str:
    return f"{len(names)} classes: {', '.join(map(str, names[:FEW_LEVELS]))}{', …' * (len(names) > FEW_LEVELS)}"


def _from_class_columns(
    names: Sequence[Hashable], raw: Sequence[Numbers | Coded], keep_classless: bool, backend: Backend
) -> Targets:
    remedy = "Several target columns are one per class, each holding 0/1 or probabilities."
    columns = [target_numbers(name, column, remedy, backend) for name, column in zip(names, raw, strict=True)]
    known = columns[0] != 0
    for column in columns[1:]:
        known |= column != 0
    classless = int(backend.tally(Codes(known.view(np.int8), 2))[0]) if keep_classless else 0
    if classless:
        known[:] = True
    for column in columns:
        if column.dtype.kind == "f":
            known &= column == column
    kept = _rows_with_target(known, names, backend)
    if kept is not None:
        columns = [backend.compress(column, kept) for column in columns]
    for name, column in zip(names, columns, strict=True):
        check_shares(name, column)
    targets = _from_shares(list(names), list(names), columns, kept, backend)
    return replace(targets, detail=targets.detail + classless_note(classless))


def _is_one(sums: Array) -> bool:
    """Whether every sum is 1, but for rounding."""
    return float(sums.min()) >= 1 - 2.0**-50 and float(sums.max()) <= 1 + 2.0**-50


def _from_shares(
    sources: list[Hashable], names: list[Hashable], columns: list[Array], kept: Array | None, backend: Backend
) -> Targets:
    xp = backend.xp
    binary = all(backend.are_whole(column) for column in columns)
    columns = [backend.convert(column, np.int8 if binary else np.float64) for column in columns]
    best = columns[0]
    won = backend.convert(columns[1] > columns[0], code_type(len(names)))
    for target in range(2, len(names)):
        best = xp.maximum(best, columns[target - 1])
        won = xp.maximum(won, backend.convert(columns[target] > best, won.dtype) * target)
    winner = Codes(won, len(names))

    strata = winner, names
    if int(won.min()) == int(won.max()):  # As with a rare event's probability: the winner tells no rows apart.
        varying = [t for t, column in enumerate(columns) if float(column.min()) < float(column.max())]
        if not varying:
            raise ValueError(f"Every row has the class {names[int(won[0])]!r}, so there is nothing to explain.")
        strata = _strata(names[varying[0]], columns[varying[0]], backend)
    mirrored = len(names) == 2 and _is_one(columns[0] + columns[1])
    form = TargetForm("classes" if binary and sources == names else "probability", sources, names, mirrored)
    return Targets(form, columns, winner, *strata, kept, _listed(names))

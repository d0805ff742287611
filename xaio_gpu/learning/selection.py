"""Selects features one after another, each by what it adds to those before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from . import views
from .gains import Gains, gains_of, judged
from .sample import Column, Observed, joint, or_one
from .significance import Cells, difference
from .together import find_teams

NEAR_COPY = 0.5  # the share of a column's effect that a selected one predicts, from which it is that one's copy
COPYS_CREDIT = 0.25
SAME = 0.02  # of the errors in guessing a level, that are left given a column that it repeats
MOST_CROSSED = 2**18

Team = tuple[int, ...]


class Omission(NamedTuple):
    """Why a column is not among the selected."""

    lost: float  # the share of the target's variance that it would add; 0 if nothing clearly
    carrier: int | None  # if it does go with the target, the selected column that predicts that best
    carried: float  # the share of its effect that this one predicts


@dataclass(frozen=True)
class Selection:
    """Places among the candidates."""

    selected: list[int]  # best first
    omitted: dict[int, Omission]  # the others, best first


def _shrunken_means(column: Column, observed: Observed, fitted: np.ndarray) -> np.ndarray:
    """[target, line]: the mean residual of each line's level, shrunk by how much of their spread is noise."""
    cells = Cells.of(column, observed, observed.residuals(fitted))
    signal = np.maximum((cells.sums**2 - cells.noise).sum(axis=1, keepdims=True), 0) / (cells.mass**2).sum()
    # A small group that clearly differs keeps its mean, whatever the other levels show.
    signal = np.maximum(signal * cells.mass**2, cells.sums**2 - 4 * cells.noise)
    means = cells.sums / or_one(cells.mass) * signal / or_one(signal + cells.noise)
    return means.take(column.codes, axis=1)


def _follows_from(column: Column, other: Column, observed: Observed) -> bool:
    if other.levels * column.levels > MOST_CROSSED:
        return False
    mass = observed.mass_by_level(column)
    crossed = observed.mass_by_level(joint([other, column], observed.lines))
    unforeseen = mass.sum() - crossed.reshape(other.levels, -1).max(axis=1).sum()
    return bool(unforeseen <= SAME * (mass.sum() - mass.max()))


class _Sketch:
    """A quick model of the columns selected so far: a sum of tables, each refitted in turn."""

    def __init__(self, columns: Sequence[Column], observed: Observed) -> None:
        self.columns = columns
        self.observed = observed
        self.selected: list[int] = []
        self.fitted = np.repeat(observed.overall, observed.lines, axis=1)
        self.least_gain = np.inf  # of those selected
        self.residuals = observed.residuals(self.fitted.clip(0, 1))
        self._repeats: dict[tuple[int, int], bool] = {}
        self._teams: dict[Team, Column] = {}
        self._tables: list[tuple[Column, np.ndarray]] = []

    def of_team(self, team: Team) -> Column:
        """The cells of a few groups of each member."""
        if team not in self._teams:
            groups = 6 if len(team) == 2 else 4
            members = [views.by_own_effect(self.columns[j], groups, self.observed, plain=True).column for j in team]
            self._teams[team] = joint(members, self.observed.lines)
        return self._teams[team]

    def add(self, team: Team) -> None:
        """Select one column or several, and refit."""
        context = views.of_prediction(self.fitted, self.observed)
        new = [j for j in team if j not in self.selected]
        self.selected += new
        cells = [self.columns[j] for j in new]
        if len(team) > 1:
            cells.append(self.of_team(team))
        elif len(self.selected) > 1:
            grouped = views.by_own_effect(self.columns[team[0]], 5, self.observed).column
            cells.append(joint([context, grouped], self.observed.lines))
        earlier = self._tables
        self._tables = []
        for column, part in [*((column, 0.0) for column in cells), *earlier]:
            rest = self.fitted - part
            refitted = _shrunken_means(column, self.observed, rest)
            self.fitted = rest + refitted
            self._tables.append((column, refitted))
        self.residuals = self.observed.residuals(self.fitted.clip(0, 1))

    def gains(self, places: Sequence[int]) -> Gains:
        """What each of these columns would add."""
        observed = self.observed
        context = views.of_prediction(self.fitted, observed)
        return gains_of([self.columns[j] for j in places], context, observed, self.residuals, len(self.columns))

    def repeats(self, j: int) -> bool:
        """Whether a selected column gives this one's level in nearly every row. What it seems to add is then just what
        the sketch has yet to fit."""
        for k in self.selected:
            if (j, k) not in self._repeats:
                self._repeats[j, k] = _follows_from(self.columns[j], self.columns[k], self.observed)
        return any(self._repeats[j, k] for k in self.selected)

    def team_gain(self, team: Team) -> float:
        """What a team would add, for each place that it would take."""
        new = set(team) - set(self.selected)
        if not new:
            return 0.0
        observed = self.observed
        cells = Cells.of(self.of_team(team), observed, self.residuals)
        return float(judged(difference(cells), len(self.columns) ** len(new), len(observed.mean)).squares) / len(new)


def _add_while_useful(sketch: _Sketch, room: int, forced: Sequence[int], teams: Sequence[Team]) -> None:
    """The forced columns have their places kept for them."""
    while len(sketch.selected) < room:
        free = room - len({*sketch.selected, *forced})
        open_to = [j for j in (range(len(sketch.columns)) if free else forced) if j not in sketch.selected]
        if not open_to:
            return
        gains = sketch.gains(open_to).squares
        discounted = np.zeros(gains.size, bool)
        place = np.argmax(gains)
        while gains[place] and not discounted[place]:
            gains[place] *= _novelty(open_to[place], sketch)
            discounted[place] = True
            place = np.argmax(gains)
        choices: list[tuple[float, Team]] = [(gains.max(), (open_to[np.argmax(gains)],))]
        fitting = [team for team in teams if len(set(team) - {*sketch.selected, *forced}) <= free]
        choices += [(sketch.team_gain(team), team) for team in fitting]
        gain, team = max(choices, key=lambda choice: choice[0])
        if gain <= 0:
            return
        sketch.add(team)
        sketch.least_gain = min(sketch.least_gain, gain)


def _carrier(column: Column, sketch: _Sketch) -> tuple[int | None, float]:
    """The selected column that best predicts this one's effect on the target, and the share that it predicts."""
    observed = sketch.observed
    effect = _shrunken_means(column, observed, observed.overall)
    effect -= np.average(effect, axis=1, weights=observed.mass)[:, None]  # Any column would predict its mean.
    weighted = effect * observed.mass
    shares = []
    for j in sketch.selected:
        other = sketch.columns[j]
        mass = observed.mass_by_level(other)
        shares.append((observed.add_up(other, weighted) ** 2 / (mass + 1)).sum())
    if not shares:
        return None, 0.0
    return sketch.selected[np.argmax(shares)], float(max(shares) / ((weighted * effect).sum() or 1))


def _novelty(j: int, sketch: _Sketch) -> float:
    """How much of a column's gain counts. A near copy only sharpens what is shown already."""
    if sketch.repeats(j):
        return 0.0
    _, carried = _carrier(sketch.columns[j], sketch)
    return COPYS_CREDIT if carried >= NEAR_COPY else 1.0


def _omissions(sketch: _Sketch, teams: Sequence[Team]) -> dict[int, Omission]:
    """Best first: those that would add something, then the weak ones, then the copies."""
    observed = sketch.observed
    others = [j for j in range(len(sketch.columns)) if j not in sketch.selected]
    added = sketch.gains(others)
    alone = _Sketch(sketch.columns, observed).gains(others)
    team_gains = {team: sketch.team_gain(team) for team in teams}
    total = observed.squared_error(observed.overall) or 1
    found = {}
    for place, j in enumerate(others):
        lost = max([added.squares[place], *(gain for team, gain in team_gains.items() if j in team)]) / total
        lost = 0 if lost and sketch.repeats(j) else lost
        carrier, carried = _carrier(sketch.columns[j], sketch) if alone.squares[place] > 0 else (None, 0.0)
        found[j] = Omission(float(lost), carrier, carried)
    scores = dict(zip(others, added.score.tolist(), strict=True))
    order = sorted(others, key=lambda j: (-found[j].lost, found[j].carried >= NEAR_COPY, -scores[j]))
    return {j: found[j] for j in order}


def select(columns: Sequence[Column], observed: Observed, room: int, forced: Sequence[int]) -> Selection:
    """`room` of the columns, or all. The forced ones are among them."""
    sketch = _Sketch(columns, observed)
    _add_while_useful(sketch, room, forced, ())
    teams = find_teams(list(columns), observed, sketch.fitted.clip(0, 1)) if len(sketch.selected) < len(columns) else []
    teams = [team for team in teams if sketch.team_gain(team) > 0]
    gain_to_beat = sketch.least_gain if len(sketch.selected) == room else 0
    if any(sketch.team_gain(team) > gain_to_beat for team in teams):
        sketch = _Sketch(columns, observed)
        _add_while_useful(sketch, room, forced, teams)

    omitted = _omissions(sketch, teams)
    unforced = [j for j in omitted if j not in forced]
    filling = {*forced, *unforced[: room - len({*sketch.selected, *forced})]}
    selected = sketch.selected + [j for j in omitted if j in filling]
    return Selection(selected, {j: omission for j, omission in omitted.items() if j not in filling})

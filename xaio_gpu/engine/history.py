"""What a fit knows without its rows, and how that explains new ones."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends import Backend, Runner
from ..backends.arrays import Advance, Codes, to_host
from ..backends.game import Game, worth_bits
from ..forking import cached_property
from ..prepare.codebook import Coding
from ..prepare.spelling import Reading
from ..prepare.target_form import TargetForm
from ..prepare.wording import Phrase, Phrasebook
from .patterns_as_sample import fallback_prior
from .unseen import solve_unseen

ID_DIGITS = 16


class PerPattern(NamedTuple):
    """Results per distinct row, in main memory and in the target's units. Features are in selection order."""

    codes: np.ndarray  # [pattern, feature]
    values: np.ndarray  # [pattern, feature, target]
    worths: np.ndarray  # [pattern, target]: v(all features) − low, which keeps its precision far from zero
    low: float
    support: np.ndarray | None  # [pattern]; None for a model's values

    def take(self, places: np.ndarray) -> "PerPattern":
        """Those of some patterns."""
        support = None if self.support is None else self.support[places]
        return PerPattern(self.codes[places], self.values[places], self.worths[places], self.low, support)


class Origin(NamedTuple):
    """What reason codes need to know of the fit."""

    fit_id: str
    rows: int
    columns: Sequence[Hashable]
    phrasebook: Phrasebook


NO_ORIGIN = Origin("", 0, (), Phrasebook({}, frozenset()))  # of a model's values


@dataclass(frozen=True)
class History:
    """The codebook and the solved patterns."""

    codebook: list[Coding]  # per selected feature, best first
    places: list[int]  # each one's place in the game
    target: TargetForm
    game: Game
    values: np.ndarray  # [solved target, pattern, the game's feature], with the target scaled to lie between 0 and 1
    support: np.ndarray  # [pattern]: its rows. Without weights, these are the game's counts.
    shares_residual: bool  # whether a feature's importance is its Shapley value plus residual / M, as in LIDE
    columns: list[Hashable]  # of the fitted table, and its groups
    id_name: Hashable | None = None
    count_name: Hashable | None = None
    weight_name: Hashable | None = None
    reading: Reading = field(default_factory=Reading)
    wording: tuple[Phrase, ...] = ()
    saved_id: str | None = None

    def _digest(self) -> str:
        """Of all that decides the values, so that equal fits have one id on any machine."""
        parts = [part for coding in self.codebook for part in (coding, *coding.members)]
        target = self.target
        named = [
            *target.names,
            target.low,
            target.high,
            *(name for part in parts for name in (part.name, *part.labels)),
        ]
        digest = hashlib.sha256(ascii([*map(str, named)]).encode())
        for array in (self.game.codes, self.game.count, self.game.own, self.game.base):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:ID_DIGITS]

    @cached_property
    def origin(self) -> Origin:
        """With the id of the fit."""
        phrasebook = Phrasebook.of(self.wording, self.codebook, self.target)
        return Origin(self.saved_id or self._digest(), int(self.support.sum()), self.columns, phrasebook)

    @cached_property
    def game_for_new_rows(self) -> Game:
        """Of what the cohorts add to the prior. An empty cohort is worth its prior, so a game that has none gets one
        that no other cohort feels."""
        game = self.game
        prior = game.prior or fallback_prior(game, self.codebook, self.places, self.support)
        return replace(game, prior=prior, base=game.base - prior.tables[()][:, 0], adds_up=self.target.needs_balancing)

    @property
    def base_values(self) -> np.ndarray:
        """v(∅) per target."""
        base = self.game.base * 2.0 ** -worth_bits(self.game.width)
        return self.target.low + self.target.span * (np.append(base, 1 - base) if self.target.mirrored else base)

    def _in_units(self, codes: np.ndarray, values: np.ndarray, own: np.ndarray, support: np.ndarray) -> PerPattern:
        target = self.target
        full = np.empty((len(codes), self.game.width, len(target.names)))
        for solved, part in enumerate(values):
            full[:, :, solved] = part.take(self.places, axis=1)
        worths = own.T * 2.0 ** -worth_bits(self.game.width)
        if target.mirrored:
            np.subtract(0.0, full[:, :, 0], out=full[:, :, 1])  # Negation would turn 0.0 into −0.0.
            worths = np.hstack([worths, 1 - worths])
        if target.span != 1:
            full *= target.span
        return PerPattern(codes, full, worths * target.span, target.low, support)

    def fitted_patterns(self, which: np.ndarray | slice = slice(None)) -> PerPattern:
        """The results of some or all of the history's own patterns."""
        game = self.game
        codes = game.codes[:, which][self.places].T.copy()
        return self._in_units(codes, self.values[:, which], game.own[:, which], self.support[which])

    def new_patterns(
        self,
        codes: np.ndarray,
        as_fitted: np.ndarray,
        max_work: float,
        runner: Runner,
        advance: Advance,
        *,
        on_device: bool,
    ) -> PerPattern:
        """The results of these rows of codes, which count as those fitted codes, with −1 for a value never seen.

        `on_device` says whether the rows were coded there.
        """
        known = as_fitted.T[np.argsort(self.places)].astype(np.int32, order="C")
        run = partial(runner.run, gpu_pays=on_device, steps=known.size)
        places = run(lambda backend: backend.locate(self.game, known))
        values = self.values[:, places]
        own = self.game.own[:, places]
        support = self.support[places]
        is_new = places < 0
        if is_new.any():
            rows, which = run(partial(self._distinct, known[:, is_new])) if len(codes) > 1 else (known, places + 1)
            solved = solve_unseen(self.game_for_new_rows, rows, max_work, runner, advance, on_device=on_device)
            values[:, is_new] = solved.values[:, which]
            own[:, is_new] = solved.own[:, which]
            support[is_new] = 0
        return self._in_units(codes, values, own, support)

    def _distinct(self, rows: np.ndarray, backend: Backend) -> tuple[np.ndarray, np.ndarray]:
        """Of codes[feature, row]: the distinct rows, and each row's place among them."""
        moved = backend.put(rows)
        columns = [Codes(moved[j], levels + 1, -1) for j, levels in enumerate(self.game.levels)]
        index, examples = backend.number(backend.pack(columns[::-1]))
        return rows[:, to_host(examples)], to_host(index.values)

"""What a fit knows without its rows, and how that explains new ones."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..backends import Runner
from ..backends.arrays import Advance, code_type
from ..backends.game import Game, worth_bits
from ..backends.runner import GPU_FROM_NEAREST_STEPS
from ..prepare.codebook import Coding
from ..prepare.targets import TargetForm


class PerPattern(NamedTuple):
    """Results per distinct row, in main memory and in the target's units. Features are in selection order."""

    codes: np.ndarray  # [pattern, feature]
    values: np.ndarray  # [pattern, feature, target]
    worths: np.ndarray  # [pattern, target]: v(all features) − low, which keeps its precision far from zero
    low: float
    support: np.ndarray | None  # [pattern]; None for a model's values


@dataclass(frozen=True)
class History:
    """The codebook and the solved patterns."""

    codebook: list[Coding]  # per selected feature, best first
    places: list[int]  # each one's place in the game
    target: TargetForm
    id_name: Hashable | None
    game: Game
    values: np.ndarray  # [solved target, pattern, the game's feature], with the target scaled to lie between 0 and 1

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

    def fitted_patterns(self) -> PerPattern:
        """The results of the history's own patterns."""
        game = self.game
        codes = np.stack([game.features[place].values for place in self.places], axis=1)
        return self._in_units(codes, self.values, game.own, game.count)

    def _as_keys(self, codes: np.ndarray) -> np.ndarray:
        """Rows of the game's codes as byte strings that sort as the patterns do."""
        dtype = np.dtype(code_type(self.game.levels[-1])).newbyteorder(">")
        return np.ascontiguousarray(codes[:, ::-1], dtype).view(f"S{dtype.itemsize * self.game.width}").ravel()

    @cached_property
    def _keys(self) -> np.ndarray:
        return self._as_keys(np.stack([feature.values for feature in self.game.features], axis=1))

    def locate(self, codes: np.ndarray) -> np.ndarray:
        """The pattern of each row of codes, all of which the history has."""
        return np.searchsorted(self._keys, self._as_keys(codes[:, np.argsort(self.places)])).astype(np.int32)

    def new_patterns(self, codes: np.ndarray, max_work: float, runner: Runner, advance: Advance) -> PerPattern:
        """The results of these rows of codes, in which a code past the fitted ones is a value never seen."""
        game = self.game
        known = codes[:, np.argsort(self.places)].astype(np.int32)
        known[known >= game.levels] = -1
        keys = self._as_keys(known)
        place = np.minimum(np.searchsorted(self._keys, keys), self._keys.size - 1)
        values, own, support = self.values[:, place], game.own[:, place], game.count[place]

        (unseen,) = np.nonzero(self._keys[place] != keys)
        if unseen.size:
            _, first, which = np.unique(keys[unseen], return_index=True, return_inverse=True)
            work = first.size * len(own) * (game.count.size + game.width * 2**game.width)
            if work > max_work:
                raise ValueError(
                    f"{first.size:,} of these rows are combinations that the history lacks, and explaining them takes "
                    f"{work:.2g} steps, past max_work={max_work:.2g}. Explain fewer rows at a time, or raise max_work."
                )
            found, worths = runner.run(
                lambda backend: backend.solve_nearest(game, known[unseen[first]], advance),
                gpu_pays=work >= GPU_FROM_NEAREST_STEPS,
            )
            values[:, unseen], own[:, unseen], support[unseen] = found[:, which], worths[:, which], 0
        return self._in_units(codes, values, own, support)

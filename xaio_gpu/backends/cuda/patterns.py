"""Launches the kernels that work per pattern, so that the host's part of a solve does not grow with the table."""

import numpy as np

from ..arrays import Array, Codes, Entries, to_host
from ..base import Backend
from ..finishing import FAINT, FAR_OFF, Shrinking
from ..game import LOG_ODDS_UNIT, Game, Solved, weight_scale, worth_bits
from .device import Device


class OnDevice:
    """A game's patterns, and its prior's tables, as the kernels of `patterns.cu` take them."""

    def __init__(self, backend: Backend, device: Device, game: Game) -> None:
        self._backend = backend
        self._device = device
        self._game = game.moved(backend.put)
        tables = [game.prior, game.prior.curve] if game.prior else []
        self._tables = [(backend.put(one.terms), backend.put(one.values)) if one else None for one in tables]

    def _rule(self, target: int) -> list[Array | float]:
        """The last arguments of `shrink` and of `finish`."""
        game = self._game
        assert game.prior is not None
        arguments = [game.codes, game.codes.itemsize, game.count.size]
        for tables in self._tables:
            arguments += (tables[0], len(tables[0]), tables[1][target]) if tables else (game.count, 0, game.count)
        whole = 2.0 ** worth_bits(game.width)
        return [*arguments, LOG_ODDS_UNIT / whole, game.prior.margin, game.prior.ceiling * whole, *game.rule]

    def shrink(self, shrinking: Shrinking) -> tuple[np.ndarray, np.ndarray]:
        """As `Backend.shrink`."""
        game = self._game
        total, own = self._device.xp.empty((2, *game.total.shape), np.int64)
        how = self._backend.put(shrinking.is_heard), shrinking.strength, shrinking.more_bits
        for target, real_total in enumerate(game.total):
            sums = total[target], own[target], game.count, real_total
            self._device.launch("shrink", game.count.size, *sums, *how, *self._rule(target))
        return to_host(total), to_host(own)

    def values_from(self, sums: Array, first: int) -> Solved:
        """As `Backend.values_from`, from sums on the device."""
        game = self._game
        launch = self._device.launch
        width = game.width
        rows = game.count.size - first
        values = sums.view(np.float64)
        own = game.own[:, first:].copy()
        pushes = self._device.xp.empty(rows * width if game.prior and game.prior.curve else 1, np.float64)
        for target, base in enumerate(game.base.tolist()):
            mine = values[target, first:]
            launch("recover", rows, mine, width, rows, own[target], base, weight_scale(width), game.unit)
            if game.prior:
                launch(
                    "finish", rows,
                    mine, pushes, own[target], width, first, game.count, game.total[target],
                    int(game.whole_base[target]), 2.0 ** -worth_bits(width), FAR_OFF * game.prior.ceiling, FAINT,
                    *self._rule(target),
                )  # fmt: skip
        if game.prior and game.adds_up:
            whole = int(game.whole_base.sum())
            launch("balance", rows, values.ravel()[first * width :], values[0].size, own, len(own), rows, width, whole)
        return Solved(to_host(values[:, first:]), to_host(own))


def sum_importance(
    backend: Backend, device: Device, values: np.ndarray, game: Game, entries: Entries, scale: float
) -> list[tuple[np.ndarray, int]]:
    """As `Backend.sum_importance`."""
    size = entries.patterns.size
    on_device, patterns, shares, counts = map(backend.put, (values, *entries[:3]))
    weights = (shares, 0) if entries.weights is None else (backend.put(entries.weights), 1)
    keys = device.xp.empty(size, np.int32)
    terms = device.xp.empty(size, np.int64)
    found = []
    for j, (codes, levels, _) in enumerate(game.features):
        device.launch(
            "weigh_importance", size,
            keys, terms, on_device, game.width, j, backend.put(codes), codes.itemsize,
            patterns, shares, counts, *weights, size, scale,
        )  # fmt: skip
        positive, negative = to_host(backend.tally(Codes(keys, 2 * levels), terms)).reshape(-1, 2).T
        found.append((positive + negative, int(positive.sum() - negative.sum())))
    return found

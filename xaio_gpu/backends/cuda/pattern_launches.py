"""Launches of the kernels that work per pattern, so that the host's part of a solve does not grow with the table."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array, Codes, ImportanceEntries, to_host
from ..game import Game, weight_scale
from ..interface import Backend
from .device import Device


def shapley(device: Device, game: Game, sums: Array) -> np.ndarray:
    """Return the Shapley values in main memory, as `Backend.shapley` does, for a game and sums on the device."""
    values = sums.view(np.float64)
    patterns = game.count.size
    for target, base in enumerate(game.base.tolist()):
        device.launch(
            "recover", patterns,
            values[target], game.width, patterns, game.full_worth[target], base, weight_scale(game.width), game.unit,
        )  # fmt: skip
    return to_host(values)


def sum_importance(
    backend: Backend,
    device: Device,
    values: np.ndarray,
    features: Sequence[Codes],
    entries: ImportanceEntries,
    scale: float,
) -> list[tuple[np.ndarray, int]]:
    """Add up each feature's importance on the device, with the same results as `Backend.sum_importance`."""
    size = entries.patterns.size
    device_values, patterns, residual_shares, counts = map(backend.put, (values, *entries[:3]))
    # The kernel takes an array and a flag. Without weights, any array of floats stands in.
    weights = (residual_shares, 0) if entries.weights is None else (backend.put(entries.weights), 1)
    keys = device.xp.empty(size, np.int32)
    terms = device.xp.empty(size, np.int64)
    sums = []
    for j, (codes, levels, _) in enumerate(features):
        device.launch(
            "weigh_importance", size,
            keys, terms, device_values, len(features), j, backend.put(codes), codes.itemsize,
            patterns, residual_shares, counts, *weights, size, scale,
        )  # fmt: skip
        positive, negative = to_host(backend.tally(Codes(keys, 2 * levels), terms)).reshape(-1, 2).T
        sums.append((positive + negative, int(positive.sum() - negative.sum())))
    return sums

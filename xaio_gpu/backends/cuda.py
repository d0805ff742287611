"""The `cuda` back end: CuPy arrays and the kernels in `kernels/*.cu`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import Array, Codes
from .cube import cell_count
from .game import Game
from .tiled import Groups, Inner, TiledBackend

SOURCES = [Path(__file__).parents[1] / "kernels" / name for name in ("common.cuh", "rows.cu", "cube.cu", "match.cu")]
OPTIONS = ("--std=c++17", "--fmad=false")  # A fused multiply-add would round differently from the CPU.
MATCH_FEATURES, FIELD_BITS = 10, 6  # as in match.cu


def source() -> str:
    """All kernels as one translation unit."""
    return "\n".join(path.read_text(encoding="utf-8") for path in SOURCES)


@dataclass(frozen=True)
class Device:
    """A GPU with the kernels loaded."""

    name: str
    xp: Any
    module: Any
    blocks: int  # enough to fill it; kernels loop over the rest
    threads: int
    free_bytes: int


@cache
def _load_module(cupy: Any) -> Any:
    return cupy.RawModule(code=source(), options=OPTIONS)


def open_device() -> Device:
    """The current GPU. Raises RuntimeError, with what is missing, unless a kernel runs on it."""
    try:
        import cupy
    except ImportError as error:
        raise RuntimeError(
            f"CuPy cannot be imported ({str(error).strip().splitlines()[0]}). "
            "Install xaio-gpu with the extra `cuda12` or `cuda13`, whichever matches your driver."
        ) from error
    try:
        properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
        free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
    except RuntimeError as error:
        raise RuntimeError(f"No NVIDIA GPU with a working driver was found ({error}). Check `nvidia-smi`.") from error
    name = properties["name"].decode()
    try:
        device = Device(name, cupy, _load_module(cupy), 16 * properties["multiProcessorCount"], 128, free)
        CudaBackend(device).tally(Codes(cupy.zeros(1, np.int32), 1)).get()
    except Exception as error:  # CuPy's compiler, loader and driver errors have no common base class.
        raise RuntimeError(
            f"The kernels do not run on the {name} ({error}). Install xaio-gpu with the extra `cuda12` or `cuda13`, "
            "whichever matches your driver: it brings the CUDA compiler."
        ) from error
    return device


class CudaBackend(TiledBackend):
    """Everything per row, per pattern and per coalition stays on the device."""

    name = "cuda"
    tile = 2**26

    def __init__(self, device: Device, memory_budget: int | None = None) -> None:
        super().__init__(memory_budget or device.free_bytes // 2)
        self.device = device
        self.xp = device.xp

    def _launch(self, kernel: str, threads: int, *arguments: Any) -> None:
        """Run a kernel on up to `threads` threads. CuPy checks no types, so every scalar is made 64 bits wide."""
        sized = [np.int64(a) if isinstance(a, int) else np.float64(a) if isinstance(a, float) else a for a in arguments]
        blocks = max(1, min(self.device.blocks, -(-threads // self.device.threads)))
        self.device.module.get_function(kernel)((blocks,), (self.device.threads,), tuple(sized))

    def put(self, array: Array) -> Array:
        return self.xp.ascontiguousarray(self.xp.asarray(array))

    def _add_digits(self, keys: Array, digits: Sequence[Codes]) -> None:
        for values, size, offset in digits:
            self._launch("add_digit", keys.size, keys, keys.itemsize, values, values.itemsize, offset, size, keys.size)

    def tally(self, keys: Codes, weights: Array | None = None) -> Array:
        values, out = keys.values, self.xp.zeros(keys.size, np.int64)
        weighing = (values, 0) if weights is None else (weights, weights.itemsize)
        self._launch("tally", values.size, values, values.itemsize, *weighing, values.size, out, keys.size)
        return out

    def _match_up_to(self, levels: list[int]) -> int:
        if not 0 < len(levels) <= MATCH_FEATURES or levels[-1] > 2**FIELD_BITS:
            return 0
        # In cube cells, from the bytes that each moves: a member costs a quarter per mask, at least 32 for its
        # block's barriers, and a sixteenth per other member. Solve n · (per_member + n / 16) = cells.
        per_member = max(32, 2 ** len(levels) / 4)
        return int(8 * (math.sqrt(per_member**2 + cell_count(levels) / 4) - per_member))

    def _settle_cubes(self, game: Game, inner: Inner, groups: Groups, target: int, out: Array) -> None:
        cube, n_members, n_groups = inner.cube, groups.members.size, groups.taken.size
        size = cube.cells * n_groups
        counts, totals = self.xp.empty(size, np.int64), self.xp.empty(size, np.int64)
        counts[: cube.leaves[-1] * n_groups] = 0
        totals[: cube.leaves[-1] * n_groups] = 0
        members = (groups.members, groups.group, n_members, n_groups)
        weights = (inner.weights, inner.weights.shape[1])
        axes = (self.put(np.array(cube.leaves + cube.tails, np.int64)), len(cube.levels))

        self._launch("fill_leaves", n_members, counts, totals, *members, inner.leaf, game.count, game.total[target])
        for part, levels, run in cube.sums(n_groups):
            self._launch("sum_axis", part // levels, counts, totals, part, levels, run)
        summed = self._sum_prior(game, inner, groups, target)
        rule = (counts if summed is None else summed, *game.rule)
        self._launch("weigh", size, counts, totals, size, n_groups, inner.sizes, groups.taken, *weights, *rule)
        for first, part, levels, run in cube.spreads(n_groups):
            self._launch("spread", part // levels, totals, first, part, levels, run)
        self._launch(
            "collect", n_members * game.width,
            out, game.width, totals, *members, groups.taken, inner.leaf, game.own[target], *axes, *weights,
        )  # fmt: skip

    def _settle_matches(self, game: Game, inner: Inner, groups: Groups, target: int, out: Array) -> None:
        r, n_members = len(inner.cube.levels), groups.members.size
        fields = self.xp.zeros(game.count.size, np.int64)
        self._add_digits(fields, [Codes(feature.values, 2**FIELD_BITS) for feature in game.features[:r][::-1]])
        prior = (fields, 0, fields, groups.members)  # no terms; the arrays are not read
        if game.prior:
            codes = self.xp.stack([feature.values.astype(np.int32) for feature in game.features], axis=1)
            prior = (
                self.put(game.prior.terms),
                len(game.prior.terms),
                self.put(game.prior.values[target]),
                self.put(codes),
            )
        self._launch(
            "match", n_members * self.device.threads,
            out, game.width, groups.members, groups.group, n_members, groups.bounds, groups.taken, fields, r,
            game.count, game.total[target], game.own[target], inner.weights, inner.weights.shape[1],
            *prior, *game.rule,
        )  # fmt: skip

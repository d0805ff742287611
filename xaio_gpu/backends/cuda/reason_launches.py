"""A back end's operations that turn values into reasons, as launches of the kernels in `reasons.cu`."""

from ..arrays import Array
from ..reason_operations import CitedReasons, RankingRule, ReasonOperations, SolvedBlock
from .table_launches import CudaTableOperations


class CudaReasonOperations(CudaTableOperations, ReasonOperations):
    """Kernels for ranking rows' values. Their text is joined on the host."""

    def pick_classes(self, solved: SolvedBlock, classes: Array, worths: Array) -> Array:
        lines, targets, rows = solved.values.shape
        out = self.xp.empty((lines, rows))
        self.device.launch("pick_classes", rows, out, classes, worths, *solved, lines, targets, rows)
        return out

    def rank_values(self, values: Array, codes: Array, ranking: RankingRule, out: CitedReasons, first_row: int) -> None:
        lines, rows = values.shape
        self.device.launch(
            "rank_values", rows,
            *out, *out.features.shape, first_row, values, codes[0], codes.itemsize, codes.strides[0] // codes.itemsize,
            *self._uploaded(ranking.features), ranking.sign, ranking.threshold, lines, rows,
        )  # fmt: skip

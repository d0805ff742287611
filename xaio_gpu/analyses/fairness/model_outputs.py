"""The detection of columns that hold the audited model's own output, such as the score behind a decision.

Rows with similar scores get similar decisions. So such a column would seem to account for any gap, and hide unequal
treatment. docs/fairness.md has the rules as a table.
"""

import itertools
import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ...backends import Hardware
from ...encoding.features import ColumnOptions, Feature
from ...encoding.privacy import MIN_ROWS
from ...encoding.roles import assign_roles
from ...fit import fit_table
from ...parameters import Parameters
from ...profiling.feature_coding import CodingContext, decide_column
from ...tables.batched_table import BatchedTable, DerivedTable
from ...tables.dask_frames import is_partitioned
from ...tables.frames import AnyTable
from ...tables.source import PassPlan, Source
from ...tables.table import Table
from ..gap.overlap import shares_of
from .audit import Audit
from .favourable import polarity, split_words
from .proxies import BIN_COUNT, candidate_context, contingency_tables

IS_MODEL_OUTPUT = "a model's own output is not a cause of its predictions"  # the reason in `Gap.left_out`
MAX_OVERLAP = 0.2  # A column settles the prediction if its values overlap no more between one class and the rest.
MIN_FIDELITY = 0.8  # A column is derived from the others if they explain this share of its variance.

_OUTPUT_WORD = re.compile(r"y?(pred(s|ict|icted|ictions?)?|prob(a|s|as|ability|abilities)?)+|logits?|yhat|decision")
_SCORE_WORD = re.compile(
    r"\w*(score|risk|propensit|likelihood)\w*|decile|percentile|rank|rating|margin|confidence|output|odds|hat|pd?"
)
_FILLER_WORD = re.compile(r"model|raw|log|final|calibrated|band|text|class|label|is|of|[a-z]|\d+")


class ModelOutputColumns(NamedTuple):
    """The columns that hold the model's output, or may do so. None of them was named by the user as a feature."""

    left_out: list[Hashable]
    doubtful: list[Hashable]  # Each almost settles the prediction, but may be an input, as an exam score is.


class _NameHints(NamedTuple):
    """The kinds of word in a column's name."""

    has_output_word: bool  # such as `proba`
    has_score_word: bool  # such as `risk`
    has_decision_word: bool  # such as `approved`; it counts only if the audited prediction is a score
    has_other_words: bool  # such as `credit` in `credit_score`, but not fillers or words of the audited outcome

    @classmethod
    def of(cls, name: Hashable, audit: Audit) -> "_NameHints":
        request = audit.request
        audited_names = (request.prediction, request.truth, *audit.classes.names)
        audited_words = {word for text in audited_names for word in split_words(text)}
        words = set(split_words(name))
        outputs = set(filter(_OUTPUT_WORD.fullmatch, words))
        scores = set(filter(_SCORE_WORD.fullmatch, words))
        decisions = set() if request.threshold is None else set(filter(polarity, words - scores))
        others = words - outputs - scores - decisions - audited_words
        return cls(bool(outputs), bool(scores), bool(decisions), not all(map(_FILLER_WORD.fullmatch, others)))

    @property
    def must_be_output(self) -> bool:
        return self.has_output_word and not self.has_other_words

    @property
    def may_be_output(self) -> bool:
        return self.has_output_word or self.has_score_word or (self.has_decision_word and not self.has_other_words)


def _prediction_in_classes(audit: Audit, context: CodingContext) -> PassPlan[tuple[Feature, np.ndarray]]:
    """Return the prediction with the class of each of its codes, or −1. An amount is cut at its median for that."""
    if not audit.amounts:
        return audit.prediction, audit.classes.by_prediction_code
    halves = yield from decide_column(audit.prediction.name, ColumnOptions(2, must_bin=True), context)
    assert isinstance(halves, Feature)
    return halves, np.append(halves.coding.amount_codes, -1)


def _settles_prediction(
    name: Hashable, prediction: Feature, class_of_code: np.ndarray, audit: Audit, context: CodingContext
) -> PassPlan[bool]:
    """Return whether a column's bins or values almost separate some predicted class from the others.

    A side with fewer rows than the column has values shows nothing, since chance would separate it too.
    """
    column = yield from decide_column(name, ColumnOptions(BIN_COUNT), context)
    if not isinstance(column, Feature):
        return False
    (sums,) = yield from contingency_tables([prediction], [column], audit)
    overall = sums[:, class_of_code >= 0].sum(axis=1)
    for class_position in np.unique(class_of_code[class_of_code >= 0]):
        inside = sums[:, class_of_code == class_position].sum(axis=1)
        weight_sum, squares = np.stack([inside, overall - inside], axis=1).astype(np.float64)
        rows = weight_sum.sum(axis=1)
        if audit.weighting:
            rows = audit.weighting.effective_rows(rows, squares.sum(axis=1))
        has_enough_rows = rows.min() >= max(np.count_nonzero(overall[0]), MIN_ROWS)
        if has_enough_rows and shares_of(weight_sum).min(axis=0).sum() <= MAX_OVERLAP:
            return True
    return False


def _is_derived_from(name: Hashable, inputs: list[Hashable], df: AnyTable, audit: Audit, hardware: Hardware) -> bool:
    """Return whether a fit of the column `name` on the `inputs` explains most of its variance."""
    roles = audit.request.roles
    needed = list(dict.fromkeys([*inputs, name, *roles.auxiliary_columns]))
    columns: AnyTable
    if isinstance(df, BatchedTable):
        columns = DerivedTable(df, needed)
    else:
        columns = df[needed] if is_partitioned(df) else {column: df[column] for column in needed}
    options = Parameters(backend=hardware.backend, threads=hardware.threads)._checked_options()
    try:
        table = Table.of(columns)
        fit_roles = assign_roles(
            table,
            None,
            [name],
            id_col=roles.id,
            count_col=roles.count,
            weight_col=roles.weight,
            spelling=roles.spelling,
        )
        fit = fit_table(columns, table, fit_roles, options.fit_settings(), options)
    except ValueError:  # What cannot be a target, such as a date, is not a score either.
        return False
    return fit.diagnostics.fidelity.r2 >= MIN_FIDELITY


def find_model_output_columns(df: AnyTable, audit: Audit, hardware: Hardware, source: Source) -> ModelOutputColumns:
    """Return the columns that hold the model's output, and those that may.

    Some names leave no doubt. Any other column may be one if it almost settles the prediction. It is left out only if
    its name suggests so too, and the other columns explain it or it only restates a known score.
    """
    roles = audit.request.roles
    others = [column for column in roles.features if column not in {*roles.named, *audit.request.attributes}]
    hints = {column: _NameHints.of(column, audit) for column in others}
    certain = [column for column in others if hints[column].must_be_output]
    possible = [column for column in others if column not in certain]
    context = candidate_context(source, audit)
    in_classes = source.answer(_prediction_in_classes(audit, context))
    settles = source.answer_all([_settles_prediction(column, *in_classes, audit, context) for column in possible])
    settling = list(itertools.compress(possible, settles))
    suspects = [column for column in settling if hints[column].may_be_output]
    inputs = [column for column in roles.features if column not in certain + suspects]
    outputs = certain + [column for column in suspects if _is_derived_from(column, inputs, df, audit, hardware)]
    if outputs or audit.request.threshold is not None:
        # Beside a known score, a column such as `score_text` or `approved` only restates it.
        outputs += [column for column in suspects if column not in outputs and not hints[column].has_other_words]
    return ModelOutputColumns(outputs, [column for column in settling if column not in outputs])

"""Columns that hold the audited model's own output, such as the score behind a decision.

Rows with like scores get like decisions. So with such a column, every gap would pass for one of make-up.
"""

import re
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...backends import Hardware
from ...encoding.roles import assign_roles
from ...fit import fit_table
from ...parameters import Parameters
from ...tables.source import PassPlan, Source
from ...tables.table import AnyTable, Table, is_partitioned
from ...text.spelling import SpellingOption
from .audit import Audit
from .favourable import words_in, worth_of
from .proxies import codings_of, cross

REASON = "a model's own output is no cause of its predictions"
MAX_OVERLAP = 0.2  # of a score's values in one predicted class with those in the others
MIN_FIDELITY = 0.8  # of the other columns to a score that is made of them

_OUTPUT = re.compile(r"y?(pred(s|ict|icted|ictions?)?|prob(a|s|as|ability|abilities)?)+|logits?|yhat|decision")
_SCORE = re.compile(
    r"\w*(score|risk|propensit|likelihood)\w*|decile|percentile|rank|rating|margin|confidence|output|odds|hat|pd?"
)
_FILLER = re.compile(r"model|raw|log|final|calibrated|band|text|class|label|is|of|[a-z]|\d+")


class ModelOutputColumns(NamedTuple):
    """Among the columns that the user did not name."""

    left_out: list[Hashable]
    doubtful: list[Hashable]  # They all but settle the prediction, but may be inputs, as an exam's score is.


class _NameHints(NamedTuple):
    """What a column's name says."""

    is_output: bool  # as `proba` does
    is_score: bool
    is_decision: bool  # as `approved` does, beside an audited score
    says_more: bool  # as `predicted_grade` and `credit_score` do

    @classmethod
    def of(cls, name: Hashable, audit: Audit) -> "_NameHints":
        request = audit.request
        audited = (request.prediction, request.truth, *audit.classes.names)
        words = set(words_in(name))
        outputs = set(filter(_OUTPUT.fullmatch, words))
        scores = set(filter(_SCORE.fullmatch, words))
        decisions = set() if request.threshold is None else set(filter(worth_of, words - scores))
        others = words - outputs - scores - decisions - {word for text in audited for word in words_in(text)}
        return cls(bool(outputs), bool(scores), bool(decisions), not all(map(_FILLER.fullmatch, others)))


def _settles(name: Hashable, audit: Audit) -> PassPlan[bool]:
    """Whether its bins or values all but tell one predicted class from the others."""
    codings = yield from codings_of(name, replace(audit.setting, learns=False))
    if not codings:
        return False
    ((weight_sum, _),) = yield from cross([audit.prediction], codings[:1], audit)
    of_code = audit.classes.of_prediction[: len(weight_sum)]
    everyone = weight_sum[of_code >= 0].sum(axis=0)
    for position in np.unique(of_code[of_code >= 0]):
        inside = weight_sum[of_code == position].sum(axis=0)
        outside = everyone - inside
        if inside.any() and outside.any():
            overlap = np.minimum(inside / inside.sum(), outside / outside.sum()).sum()
            if overlap <= MAX_OVERLAP:
                return True
    return False


def _is_made_of(
    name: Hashable, inputs: list[Hashable], df: AnyTable, audit: Audit, hardware: Hardware, spelling: SpellingOption
) -> bool:
    roles = audit.request.roles
    kept = list(dict.fromkeys([*inputs, name, *roles.beside]))
    columns = df[kept] if is_partitioned(df) else {column: df[column] for column in kept}
    options = Parameters(backend=hardware.backend, threads=hardware.threads)._checked()
    try:
        table = Table.of(columns)
        as_target = assign_roles(
            table, None, [name], id_col=roles.id, count_col=roles.count, weight_col=roles.weight, spelling=spelling
        )
        fit = fit_table(columns, table, as_target, options.fit_settings(), options)
    except ValueError:  # What cannot be a target, such as a date, is no score either.
        return False
    return fit.diagnostics.fidelity.r2 >= MIN_FIDELITY


def find_model_output_columns(
    df: AnyTable, audit: Audit, hardware: Hardware, spelling: SpellingOption, source: Source
) -> ModelOutputColumns:
    """A name that could be an input's counts if the column settles the prediction, and is made of the other columns."""
    roles = audit.request.roles
    names = {column: _NameHints.of(column, audit) for column in roles.features if column not in roles.named}
    certain = [column for column, name in names.items() if name.is_output and not name.says_more]
    suspects = [
        column
        for column, name in names.items()
        if column not in certain
        and (name.is_output or name.is_score or (name.is_decision and not name.says_more))
        and source.answer(_settles(column, audit))
    ]
    inputs = [column for column in roles.features if column not in certain + suspects]
    made = [column for column in suspects if _is_made_of(column, inputs, df, audit, hardware, spelling)]
    # Beside a known score, a column such as `score_text` or `approved` only restates it.
    has_company = bool(certain or made) or audit.request.threshold is not None
    plain = [column for column in suspects if has_company and not names[column].says_more]
    left_out = list(dict.fromkeys(certain + made + plain))
    return ModelOutputColumns(left_out, [column for column in suspects if column not in left_out])


def doubt_about(name: Hashable) -> str:
    """The sentence for a doubtful column."""
    return (
        f"{name} all but settles the prediction, so little can remain between like and like. "
        "If it is the model's own output, leave it out."
    )

"""Columns that hold the audited model's own output, such as the score behind a decision.

Rows with like scores get like decisions. So with such a column, every gap would pass for one of make-up.
"""

import re
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from ..backends import Hardware
from ..explainer import Explainer
from ..prepare.spelling import Said
from ..sources.base import Inquiry, Source
from ..sources.table import AnyTable, is_partitioned
from .audit import Audit
from .favourable import words_in, worth_of
from .proxies import codings_of, cross

REASON = "a model's own output is no cause of its predictions"
MOST_UNSETTLED = 0.25  # of the rows, in the bins or values that hold a cut-off
LEAST_FIDELITY = 0.25  # of the other columns to the prediction, if a score is made of them

_OUTPUT = re.compile(r"prob(a|s|as|abilit(y|ies))?|pred(s|ict\w*)?|logits?|y?hat|decision")
_SCORE = re.compile(r"scores?|risk|decile|confidence|output|odds|pd?")
_FILLER = re.compile(r"model|raw|log|final|calibrated|band|text|class|label|is|of|[a-z]|\d+")


def _by_name(audit: Audit) -> tuple[list[Hashable], list[Hashable]]:
    """The columns whose names say that they are the model's, as `y_proba` does; and those that may be, as `score`."""
    request = audit.request
    own_words = {word for name in (request.prediction, request.truth, *audit.classes.names) for word in words_in(name)}
    certain = []
    possible = []
    for name in request.roles.features:
        if name in request.roles.named:
            continue
        words = words_in(name)
        outputs = set(filter(_OUTPUT.fullmatch, words))
        scores = set(filter(_SCORE.fullmatch, words))
        if request.threshold is not None:
            scores |= set(filter(worth_of, words))  # as in `approved`, beside the audited score
        says_more = not all(map(_FILLER.fullmatch, set(words) - outputs - scores - own_words))
        if outputs and not says_more:
            certain.append(name)
        elif outputs or (scores and not says_more):
            possible.append(name)
    return certain, possible


def _settles(name: Hashable, audit: Audit) -> Inquiry[bool]:
    """Whether each of its bins or values has one prediction, but for those that hold a cut-off."""
    codings = yield from codings_of(name, replace(audit.setting, learns=False))
    if not codings:
        return False
    ((mass, _),) = yield from cross([audit.prediction], codings[:1], audit)
    of_code = audit.classes.of_prediction[: len(mass)]
    by_class = np.array([mass[of_code == place].sum(axis=0) for place in np.unique(of_code[of_code >= 0])])
    classes = np.count_nonzero(by_class.any(axis=1))
    is_unsettled = np.count_nonzero(by_class, axis=0) > 1
    are_few = by_class[:, is_unsettled].sum() <= MOST_UNSETTLED * by_class.sum()
    return bool(classes > 1 and is_unsettled.sum() < classes and are_few)


def _fidelity_without(names: list[Hashable], df: AnyTable, audit: Audit, hardware: Hardware, spelling: Said) -> float:
    request = audit.request
    roles = request.roles
    beside = [name for name in (roles.id, roles.count, roles.weight) if name is not None]
    kept = list(dict.fromkeys([*(name for name in roles.features if name not in names), request.prediction, *beside]))
    explainer = Explainer(backend=hardware.backend, threads=hardware.threads).fit(
        df[kept] if is_partitioned(df) else {name: df[name] for name in kept},
        target_cols=[request.prediction],
        target_type="classes" if request.threshold is None else "numeric",
        id_col=roles.id,
        count_col=roles.count,
        weight_col=roles.weight,
        spelling=spelling,
    )
    return explainer.fidelity


def find_echoes(df: AnyTable, audit: Audit, hardware: Hardware, spelling: Said, source: Source) -> list[Hashable]:
    """A doubtful name counts only if the column settles the prediction and follows from the others, unlike an exam's
    score. A column that the user named never counts."""
    certain, possible = _by_name(audit)
    settling = [name for name in possible if source.answer(_settles(name, audit))]
    found = [*certain, *settling]
    if settling and _fidelity_without(found, df, audit, hardware, spelling) < LEAST_FIDELITY:
        return certain
    return found

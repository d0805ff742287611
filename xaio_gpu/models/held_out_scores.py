"""How well a model does on held-out rows, and whether that is better than chance."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.options import import_optional
from .aliases import Model
from .predicting import is_classifying_booster, score_method
from .scoring import TRIAL_ROWS, Metric, Scorer

CHANCE_SHUFFLES = 99  # of the target, in the permutation test against chance


class HeldOutScores(NamedTuple):
    """A model's scores on held-out rows: the fields of a `Study` that say how far to trust the model."""

    statistics: dict[str, float]
    per_class: pd.DataFrame | None
    better_than_chance: bool
    verdict: str


def score_held_out(model: Model, X: pd.DataFrame, y: np.ndarray, numeric: bool, seed: int) -> HeldOutScores:
    """Score the model on these held-out rows, and test it against chance.

    The test is on R² for amounts. For classes it is on the AUC if the model gives scores, and otherwise on kappa.
    """
    scorer = Scorer(model, _metric_names(model, y, numeric), y, X.head(TRIAL_ROWS))
    outputs = scorer.outputs(X)
    predictions = outputs[:, 0]
    scores = scorer.score(scorer.truth, outputs)
    statistics = dict(zip(scorer.names, scores.tolist(), strict=True))

    if numeric:
        r2_score = import_optional("sklearn.metrics").r2_score
        statistics.setdefault("mape", np.nan)
        statistics["r2"] = r2_score(y, predictions)
        per_class = None
        deciding_name = "r2"
        deciding_metric: Metric = r2_score
    else:
        per_class = _per_class(scorer, predictions.astype(int))
        deciding_name = "auc" if "auc" in statistics else "kappa"
        deciding_metric = deciding_name

    chance = _chance_level(Scorer(model, deciding_metric, y, X.head(TRIAL_ROWS)), outputs, seed)
    achieved = statistics[deciding_name]
    better_than_chance = bool(achieved > chance)
    comparison = f"its {deciding_name} on {len(y):,} held-out rows is {achieved:.3f}, where chance reaches {chance:.3f}"
    if better_than_chance:
        verdict = f"The model is better than chance: {comparison}."
    else:
        verdict = f"The model is no better than chance: {comparison}. Its importances mean little."
    return HeldOutScores(statistics, per_class, better_than_chance, verdict)


def _metric_names(model: Model, y: np.ndarray, numeric: bool) -> list[str]:
    """Return the named metrics that suit this model and target."""
    if numeric:
        has_zero = (y == 0).any()
        return ["rmse", "mae"] if has_zero else ["rmse", "mae", "mape"]
    gives_scores = is_classifying_booster(model) or score_method(model) is not None
    return ["auc", "accuracy", "kappa", "mcc"] if gives_scores else ["accuracy", "kappa", "mcc"]


def _per_class(scorer: Scorer, predicted_codes: np.ndarray) -> pd.DataFrame:
    """Return each class's recall, precision, F1 and number of rows."""
    assert scorer.classes is not None
    precision, recall, f1, support = import_optional("sklearn.metrics").precision_recall_fscore_support(
        scorer.truth, predicted_codes, labels=range(len(scorer.classes)), average=None, zero_division=0
    )
    return pd.DataFrame(
        {"target": scorer.classes, "recall": recall, "precision": precision, "f1": f1, "support": support.astype(int)}
    )


def _chance_level(scorer: Scorer, outputs: np.ndarray, seed: int) -> float:
    """Return the score that the outputs reach against shuffled targets one time in twenty, but at least 0."""
    rng = np.random.default_rng(seed)
    scores = []
    for _ in range(CHANCE_SHUFFLES):
        shuffled_truth = rng.permutation(scorer.truth)
        scores.append(scorer.score(shuffled_truth, outputs)[0])
    rank_from_top = (CHANCE_SHUFFLES + 1) // 20
    return max(0.0, float(np.sort(scores)[-rank_from_top]))

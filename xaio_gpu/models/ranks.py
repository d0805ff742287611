"""The features' ranks by each importance method, and the methods' disagreements in words."""

from collections.abc import Collection, Hashable, Iterator, Mapping

import numpy as np
import pandas as pd

from ..common.formatting import list_in_words, ordinal

METHOD_NAMES = {"permutation": "Permutation", "impurity": "Impurity", "shap": "SHAP", "data_only": "Data only"}
MEANINGS = {
    "permutation": "How much worse the model does on held-out rows when the column is shuffled.",
    "impurity": "How much the trees gained by splitting on it, on the training rows.",
    "shap": "How far it moves the model's output, whether rightly or not.",
    "data_only": "How far it moves the outcome in the table itself, with no model.",
}
NO_EFFECT = "no effect"
LEFT_OUT = "left out"
NEGLIGIBLE_SHARE = 0.01  # A permutation importance up to this share of the largest counts as no effect.
MAX_LEADING_RANK = 5  # A disagreement is told only if some method ranks the feature at least this high.
MIN_RANK_GAP = 3  # between two methods that disagree


def as_ranks(importances: pd.DataFrame, within_chance: Collection[Hashable]) -> pd.DataFrame:
    """Return the ranks as [feature, method]: infinite for no effect, and NaN where a method has no figure.

    A permutation importance within its own standard deviation counts as no effect. So does the data-only importance of
    the features `within_chance`. A method with no figure at all is dropped.
    """
    by_feature = importances.set_index("feature")
    losses = by_feature["permutation"]
    has_no_effect = by_feature[list(METHOD_NAMES)] <= 0
    negligible_loss = np.maximum(by_feature["permutation_std"], NEGLIGIBLE_SHARE * losses.max())
    has_no_effect["permutation"] |= losses <= negligible_loss
    has_no_effect["data_only"] |= by_feature.index.isin(within_chance)
    ranks = by_feature[list(METHOD_NAMES)].mask(has_no_effect).rank(method="min", ascending=False)
    return ranks.mask(has_no_effect, np.inf).dropna(axis=1, how="all")


def _rank_text(rank: float) -> str:
    if np.isnan(rank):
        return LEFT_OUT
    return NO_EFFECT if np.isinf(rank) else ordinal(int(rank))


def side_by_side(ranks: pd.DataFrame) -> pd.DataFrame:
    """Return the ranks as text, with a column for the feature and one for each method."""
    return ranks.map(_rank_text).rename(columns=METHOD_NAMES).reset_index()


def _is_far_ahead(ranks: pd.Series, method: str, other_method: str) -> bool:
    """Return whether one method ranks a feature far ahead of another. Both must have a figure for it.

    The first must have it among its leading five, and the other at least three ranks lower and twice as far down.
    """
    rank = ranks.get(method, np.nan)
    other_rank = ranks.get(other_method, np.nan)
    return bool(rank <= MAX_LEADING_RANK and other_rank >= max(rank + MIN_RANK_GAP, 2 * rank))


def disagreeing_methods(ranks: pd.DataFrame) -> dict[Hashable, list[str]]:
    """Return the names of the methods that rank a feature far from where permutation does, for each that has any."""
    found = {
        feature: [
            METHOD_NAMES[method]
            for method in ranks
            if _is_far_ahead(own, method, "permutation") or _is_far_ahead(own, "permutation", method)
        ]
        for feature, own in ranks.iterrows()
    }
    return {feature: methods for feature, methods in found.items() if methods}


def _likely_causes(ranks: pd.Series, why_left_out: str, stand_in: Hashable | None) -> Iterator[str]:
    """Yield a sentence for each likely reason why other methods disagree with permutation about one feature."""
    above = {method for method in METHOD_NAMES if _is_far_ahead(ranks, method, "permutation")}
    below = {method for method in METHOD_NAMES if _is_far_ahead(ranks, "permutation", method)}
    if above and np.isinf(ranks["permutation"]):
        yield "To this model it is worthless on held-out rows: shuffling it costs next to nothing."
    elif above:
        yield "On held-out rows, the model loses less without it than without several others."
    if "impurity" in above:
        yield "Impurity is counted on the training rows, and favours a column of many values."
    replaced = "other columns may stand in for it" if stand_in is None else f"{stand_in} can stand in for it"
    if "data_only" in above:
        other_cause = ", or its effect is too small to change the score" if stand_in is None else ""
        yield f"It does go with the outcome: {replaced}{other_cause}."
    elif "shap" in above:
        yield f"It does move the model's output: {replaced}, or it fits noise."
    if below & {"shap", "data_only"}:
        yield "The model cannot do without it, though it moves the average row less: no other column replaces it."
    elif below:
        yield "Impurity is counted on the training rows, and underrates a column that needs few splits."
    if ranks["permutation"] <= MAX_LEADING_RANK and why_left_out:
        yield f"The model relies on it, but the data-only method left it out ({why_left_out})."


def disagreements(
    ranks: pd.DataFrame, why_left_out: Collection[str], stand_ins: Mapping[Hashable, Hashable]
) -> list[str]:
    """Return a paragraph for each leading feature that the methods rank far apart, or one that says there is none.

    `why_left_out` has, for each feature, the reason why the data-only method has no figure for it, or "".
    `stand_ins` has the column that tells most about a feature, for each that has one.
    """
    paragraphs = []
    for (feature, feature_ranks), why in zip(ranks.iterrows(), why_left_out, strict=True):
        if cause := " ".join(_likely_causes(feature_ranks, why, stand_ins.get(feature))):
            rank_list = list_in_words(
                f"{_rank_text(rank)} by {METHOD_NAMES[method]}" for method, rank in feature_ranks.dropna().items()
            )
            paragraphs.append((feature_ranks.min(), f"{feature}: {rank_list}. {cause}"))
    ordered = [text for _, text in sorted(paragraphs, key=lambda pair: pair[0])]
    return ordered or ["The methods agree on the leading columns, to within a few places."]

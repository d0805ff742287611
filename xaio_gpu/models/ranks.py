"""The methods of a study as ranks, and their disagreements in words."""

from collections.abc import Collection, Hashable, Iterator

import numpy as np
import pandas as pd

from ..common.figures import in_a_list, ordinal

NAMES = {"permutation": "Permutation", "impurity": "Impurity", "shap": "SHAP", "data_only": "Data only"}
MEANINGS = {
    "permutation": "How much worse the model does on held-out rows when the column is shuffled.",
    "impurity": "How much the trees gained by splitting on it, on the training rows.",
    "shap": "How far it moves the model's output, whether rightly or not.",
    "data_only": "How far it moves the outcome in the table itself, with no model.",
}
NO_EFFECT = "no effect"
LEFT_OUT = "left out"
NEGLIGIBLE = 0.01  # of the greatest loss by shuffling
LEADING = 5  # ranks, about which a disagreement is worth telling
FAR = 3  # ranks apart, at least


def as_ranks(importances: pd.DataFrame, doubtful: Collection[Hashable]) -> pd.DataFrame:
    """[feature, method]: infinite where there is no effect, and NaN where there is no figure.

    `doubtful` are the features that tell no more than chance by the data alone.
    """
    figures = importances.set_index("feature")
    losses = figures["permutation"]
    has_no_effect = figures[list(NAMES)] <= 0
    has_no_effect["permutation"] |= losses <= np.maximum(figures["permutation_std"], NEGLIGIBLE * losses.max())
    has_no_effect["data_only"] |= figures.index.isin(doubtful)
    ranks = figures[list(NAMES)].mask(has_no_effect).rank(method="min", ascending=False)
    return ranks.mask(has_no_effect, np.inf).dropna(axis=1, how="all")


def _in_words(rank: float) -> str:
    return LEFT_OUT if np.isnan(rank) else NO_EFFECT if np.isinf(rank) else ordinal(int(rank))


def side_by_side(ranks: pd.DataFrame) -> pd.DataFrame:
    """As text, with a column for the feature and one for each method."""
    return ranks.map(_in_words).rename(columns=NAMES).reset_index()


def _is_far_ahead(ranks: pd.Series, method: str, of: str) -> bool:
    """Both must have a figure."""
    own, other = (ranks.get(name, np.nan) for name in (method, of))
    return bool(own <= LEADING and other >= max(own + FAR, 2 * own))


def _causes(ranks: pd.Series, why_left_out: str) -> Iterator[str]:
    """The likeliest reasons for a feature's disagreements."""
    above = {method for method in NAMES if _is_far_ahead(ranks, method, "permutation")}
    below = {method for method in NAMES if _is_far_ahead(ranks, "permutation", method)}
    if above and np.isinf(ranks["permutation"]):
        yield "To this model it is worthless on held-out rows: shuffling it costs next to nothing."
    elif above:
        yield "On held-out rows, the model loses less without it than without several others."
    if "impurity" in above:
        yield "Impurity is counted on the training rows, and favours a column of many values."
    if "data_only" in above:
        yield "It does go with the outcome, so other columns can stand in for it."
    elif "shap" in above:
        yield "It does move the model's output: other columns can stand in for it, or it fits noise."
    if below & {"shap", "data_only"}:
        yield "The model cannot do without it, though it moves the average row less: no other column replaces it."
    elif below:
        yield "Impurity is counted on the training rows, and underrates a column that needs few splits."
    if ranks["permutation"] <= LEADING and why_left_out:
        yield f"The model relies on it, but the data-only method left it out ({why_left_out})."


def disagreements(ranks: pd.DataFrame, why_left_out: Collection[str]) -> list[str]:
    """A paragraph for each leading feature on which the methods are far apart, or one that says there is none."""
    found = []
    for (feature, own), why in zip(ranks.iterrows(), why_left_out, strict=True):
        if cause := " ".join(_causes(own, why)):
            positions = in_a_list(f"{_in_words(rank)} by {NAMES[method]}" for method, rank in own.dropna().items())
            found.append((own.min(), f"{feature}: {positions}. {cause}"))
    ordered = [text for _, text in sorted(found, key=lambda pair: pair[0])]
    return ordered or ["The methods agree on the leading columns, to within a few places."]

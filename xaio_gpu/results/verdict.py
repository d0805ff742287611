"""How far to trust a fit, in plain words."""

import pandas as pd

from ..prepare.target_form import TargetForm


def nothing_found(form: TargetForm) -> str:
    """For a fit in which no feature is above chance."""
    return f"Nothing in this table explains {form.title(None)} more than chance would, so no ranking is shown."


def how_faithful(form: TargetForm, fidelity: float, chance: pd.DataFrame) -> str:
    """For any other fit. `chance` is its chance level."""
    percent = 100 * max(fidelity, 0)
    share = "under 1%" if percent < 1 else "over 99%" if 99 < percent < 100 - 1e-6 else f"{percent:.0f}%"
    features = "This feature explains" if len(chance) == 1 else f"These {len(chance)} features explain"
    sentence = f"{features} {share} of the variation in {form.title(None)} on new rows (fidelity {fidelity:.2f})."
    doubtful = chance["feature"][~chance["above_chance"]]
    return f"{sentence} No more than chance: {', '.join(map(str, doubtful))}." if len(doubtful) else sentence

"""Example data: the 1,309 passengers of the Titanic.

The list was compiled by Thomas Cason, and comes from hbiostat.org/data, courtesy of the Vanderbilt University
Department of Biostatistics. `build_titanic.py` derives the shipped table from it.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from ..common.options import one_of

TITANIC_FILE = Path(__file__).with_name("titanic.csv")
TITANIC_FEATURES = ("gender", "title", "age", "family_size", "is_alone", "embarked", "class", "ticket_price")
_ODDS = {
    "en": {"SURVIVED": " went with better odds", "NO_SURVIVED": " went with worse odds"},
    "es": {"SURVIVED": " se asocia a más opciones", "NO_SURVIVED": " se asocia a menos opciones"},
}


def load_titanic() -> pd.DataFrame:
    """The passengers: id, eight features, and whether they `survived`.

    `family_size` counts siblings, spouses, parents and children aboard, and `is_alone` is 1 if there were none.
    263 ages, two ports and one ticket price are missing.

    >>> load_titanic().shape
    (1309, 10)
    """
    return pd.read_csv(TITANIC_FILE).drop(columns="predicted")


def discretize_titanic(passengers: pd.DataFrame) -> pd.DataFrame:
    """The features of `load_titanic()`, with the numbers binned and missing values named "unknown"."""
    ages = ["<12_years", "12_18_years", "18_30_years", "30_60_years", ">60_years"]
    binned = passengers[list(TITANIC_FEATURES)].assign(
        age=pd.cut(passengers["age"], [0, 12, 18, 30, 60, np.inf], labels=ages),
        family_size=pd.cut(passengers["family_size"], [-1, 1, 2, 5, np.inf], labels=["1", "2", "3-5", ">5"]),
        ticket_price=pd.cut(
            passengers["ticket_price"], [0, 8.66, 26, np.inf], labels=["Low", "Mid", "High"], right=False
        ),
    )
    for name in ("age", "family_size", "embarked", "ticket_price"):
        binned[name] = ["unknown" if pd.isna(value) else value for value in binned[name]]
    return binned


def load_titanic_discretized() -> tuple[pd.DataFrame, list[str], list[str], str, str]:
    """The passengers with binned numbers, ready for `Explainer.fit`.

    Age and family size bins include their upper edge, so family size "1" is 0 or 1. Ticket prices are Low under 8.66
    and High from 26.

    Returns:
        The frame; the feature names; the target names, SURVIVED and NO_SURVIVED, which hold the real outcome; and the
        names of the true and the predicted label column. The prediction is model-labelled: a logistic regression on the
        one-hot features, each passenger predicted by a fit on the other four of five folds.

    >>> load_titanic_discretized()[2:]
    (['SURVIVED', 'NO_SURVIVED'], 'y_true', 'y_predict')
    """
    passengers = pd.read_csv(TITANIC_FILE)
    classes = {1: "SURVIVED", 0: "NO_SURVIVED"}
    df = pd.concat([passengers["id"], discretize_titanic(passengers)], axis=1).assign(
        SURVIVED=passengers["survived"],
        NO_SURVIVED=1 - passengers["survived"],
        y_true=passengers["survived"].map(classes),
        y_predict=passengers["predicted"].map(classes),
    )
    return df, list(TITANIC_FEATURES), list(classes.values()), "y_true", "y_predict"


def load_titanic_why(language: str = "en") -> tuple[pd.DataFrame, pd.DataFrame]:
    """The two tables of phrases that `Why` needs for `load_titanic_discretized()`, in "en" or "es".

    A phrase for a class says only that the value goes with it; `Why` gives it for the rows where that is so.

    >>> load_titanic_why()[0].iloc[0].tolist()
    ['gender_female', 'being a woman']
    """
    phrases = pd.read_csv(TITANIC_FILE.with_name("titanic_phrases.csv"))
    language = one_of("language", language, tuple(_ODDS))
    values = phrases[["feature_value", language]].rename(columns={language: "reason"})
    by_class = [values.assign(target=name, reason=values["reason"] + odds) for name, odds in _ODDS[language].items()]
    return values, pd.concat(by_class, ignore_index=True)[["target", "feature_value", "reason"]]

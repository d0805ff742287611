"""Example data: the 1,309 passengers of the Titanic.

The list was compiled by Thomas Cason, and comes from hbiostat.org/data, courtesy of the Vanderbilt University
Department of Biostatistics. `build_titanic.py` derives the shipped table from it.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from ..common.options import check_choice

TITANIC_FILE = Path(__file__).with_name("titanic.csv")
TITANIC_FEATURES = ("gender", "title", "age", "family_size", "is_alone", "embarked", "class", "ticket_price")
# The words that turn a value's phrase into its phrase for a class, by language and class.
_CLASS_PHRASE_ENDINGS = {
    "en": {"SURVIVED": " went with better odds", "NO_SURVIVED": " went with worse odds"},
    "es": {"SURVIVED": " se asocia a más opciones", "NO_SURVIVED": " se asocia a menos opciones"},
}


def load_titanic() -> pd.DataFrame:
    """Return the Titanic's 1,309 passengers, with an id, eight features, and whether each survived.

    The columns are:

    - `id`: the row's number, from 0.
    - `gender`: "female" or "male".
    - `title`: "Mr" (including Master), "Mrs" (including Miss), or "rare" for any other.
    - `age`: in years. It is missing for 263 passengers.
    - `family_size`: the number of siblings, spouses, parents and children aboard.
    - `is_alone`: 1 if there were none of those, and otherwise 0.
    - `embarked`: the port, "C" (Cherbourg), "Q" (Queenstown) or "S" (Southampton). It is missing for two passengers.
    - `class`: 1, 2 or 3.
    - `ticket_price`: the fare. It is missing for one passenger.
    - `survived`: 1 or 0.

    >>> load_titanic().shape
    (1309, 10)
    """
    return pd.read_csv(TITANIC_FILE).drop(columns="predicted")


def discretize_titanic(passengers: pd.DataFrame) -> pd.DataFrame:
    """Return the eight features of a table like `load_titanic()`'s, as `load_titanic_discretized` gives them.

    Age, family size and ticket price are binned, and missing values become "unknown".
    """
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
    """Return the Titanic's passengers with their numbers binned, and the column names that `fit` needs.

    The bins of age and family size include their upper edge, so the family size "1" is 0 or 1. A ticket price is "Low"
    under 8.66, "High" from 26, and otherwise "Mid". Missing values are "unknown".

    Returns:
        df: The passengers, with the column `id` and all those named below.
        feature_cols: The names of the eight features, which `load_titanic` describes.
        target_cols: ["SURVIVED", "NO_SURVIVED"], two columns of 0 and 1 that hold the real outcome.
        y_true: "y_true", the column that holds the real outcome as one of those two names.
        y_predict: "y_predict", the column that holds a predicted outcome. It is model-labelled: a logistic regression
            on the one-hot features, with each passenger predicted by a fit on the other four of five folds.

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
    """Return the two tables of phrases that `Why` needs for `load_titanic_discretized()`.

    Args:
        language: "en" or "es".

    Returns:
        why_values_semantics: A phrase for each value, in the columns `feature_value` and `reason`.
        why_target_values_semantics: A phrase for each class and value, with the column `target` too. Each says only
            that the value went with better or worse odds, and `Why` uses it only in the rows for which that is so.

    >>> load_titanic_why()[0].iloc[0].tolist()
    ['gender_female', 'being a woman']
    """
    phrases = pd.read_csv(TITANIC_FILE.with_name("titanic_phrases.csv"))
    language = check_choice("language", language, tuple(_CLASS_PHRASE_ENDINGS))
    values = phrases[["feature_value", language]].rename(columns={language: "reason"})
    endings = _CLASS_PHRASE_ENDINGS[language]
    by_class = [values.assign(target=name, reason=values["reason"] + ending) for name, ending in endings.items()]
    return values, pd.concat(by_class, ignore_index=True)[["target", "feature_value", "reason"]]

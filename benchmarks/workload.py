"""The benchmark table: skewed, correlated features of 2 to 6 levels, and a noisy yes/no target."""

import itertools

import numpy as np
import pandas as pd

TARGETS = ["yes", "no"]


def population(rows: int, width: int, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray, np.random.Generator]:
    """Return the features, each row's chance of yes, and the generator to draw outcomes from."""
    rng = np.random.default_rng(seed)
    shared = rng.standard_normal((3, rows), dtype=np.float32)
    features, logit = pd.DataFrame(), np.zeros(rows, np.float32)
    for j, levels in zip(range(width), itertools.cycle([2, 3, 4, 5, 6, 3, 4, 2])):
        position = 0.6 * shared[j % 3] + 0.8 * rng.standard_normal(rows, dtype=np.float32)
        code = np.zeros(rows, np.int8)
        for edge in np.linspace(-1.0, 1.5, levels + 1)[1:-1]:
            code += position > edge
        logit += rng.standard_normal(levels).astype(np.float32)[code] / (1 + j / 4)
        features[f"f{j}"] = pd.Categorical.from_codes(code, [f"v{level}" for level in range(levels)])
    logit += ((features["f0"] == "v1") & (features["f1"] == "v0")).to_numpy()
    return features, 1 / (1 + np.exp(np.median(logit) - logit)), rng


def table(rows: int, width: int, seed: int = 0) -> pd.DataFrame:
    """Return the categorical columns f0, f1, …, and the one-hot columns yes and no."""
    features, chance, rng = population(rows, width, seed)
    yes = (rng.random(rows) < chance).astype(np.int8)
    return features.assign(yes=yes, no=1 - yes)


def with_classes(rows: int, width: int, classes: int) -> tuple[pd.DataFrame, list[str]]:
    """Return the features with a one-hot column for each of several classes, and those columns' names."""
    features, chance, rng = population(rows, width)
    label = np.clip(classes * chance + rng.normal(size=rows), 0, classes - 1).astype(int)
    columns = {f"class {c}": (label == c).astype(np.int8) for c in range(classes)}
    return features.assign(**columns), list(columns)


def with_wide_feature(rows: int, levels: int) -> pd.DataFrame:
    """Return the table of eight features, the last of which is noise of many levels."""
    codes = np.random.default_rng(1).integers(0, levels, rows)
    return table(rows, 8).assign(f7=pd.Categorical.from_codes(codes, range(levels)))

"""Random tables of awkward columns, for the property tests."""

from decimal import Decimal

import numpy as np
import pandas as pd

START = pd.Timestamp("2020-01-01")


def days(rng, rows):
    return START + pd.to_timedelta(rng.integers(0, 300, rows), "D")


def stores(rng, rows):
    return np.minimum(rng.zipf(1.3, rows), 80)


def early(rows, share):
    return np.arange(rows) < share * rows


def mixed(*values):
    return pd.Series(list(values), dtype=object)


# Each takes a generator and a number of rows. Many differ between their first rows and their last.
COLUMNS = {
    "few integers": lambda rng, n: rng.integers(-2, 3, n),
    "two far ranges": lambda rng, n: rng.integers(0, 15, n) // 7 * 7 + 1000 * early(n, 0.5),
    "a rising count": lambda rng, n: np.sort(rng.integers(0, 60, n)),
    "row numbers": lambda rng, n: np.arange(n) + 5,
    "nearly row numbers": lambda rng, n: np.append(np.arange(n - 1), 0),
    "skewed": lambda rng, n: np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(0, 4, n)),
    "mostly zeros": lambda rng, n: np.where(rng.random(n) < 0.8, 0, rng.normal(size=n)).astype(np.float32),
    "infinite": lambda rng, n: np.where(rng.random(n) < 0.3, -np.inf, rng.normal(size=n)),
    "few fractions": lambda rng, n: np.where(early(n, 0.6), 1.0, rng.integers(0, 4, n) / 3),
    "missing at first": lambda rng, n: np.where(early(n, 0.5), np.nan, rng.integers(0, 4, n)),
    "nullable": lambda rng, n: pd.Series(rng.integers(0, 3, n) * 40, dtype="Int64").mask(early(n, 0.05)),
    "huge with gaps": lambda rng, n: pd.Series(2**60 + rng.integers(0, 25, n), dtype="Int64").mask(early(n, 0.1)),
    "huge at the end": lambda rng, n: pd.Series(
        np.where(early(n, 0.7), 1, 2**60 + stores(rng, n) % 2), dtype="Int64"
    ).mask(early(n, 0.1)),
    "store_id": stores,
    "bools with gaps": lambda rng, n: pd.Series(rng.random(n) < 0.4, dtype="boolean").mask(early(n, 0.1)),
    "few labels": lambda rng, n: mixed(*rng.choice(["a", "A", " a", "", "N/A", None], n)),
    "pooled labels": lambda rng, n: [f"town {number}" for number in stores(rng, n)],
    "pooled spellings": lambda rng, n: [f"T{v}" if i % 40 else f" t{v}" for i, v in enumerate(stores(rng, n))],
    "a label like the pool": lambda rng, n: ["<other>" if v == 2 else f"v{v}" for v in stores(rng, n)],
    "names": lambda rng, n: [f"person {number}" for number in rng.permutation(n)],
    "many categories": lambda rng, n: pd.Categorical(stores(rng, n), categories=rng.permutation(300)),
    "dates": days,
    "zoned dates": lambda rng, n: days(rng, n).tz_localize("Asia/Tokyo"),
    "short durations": lambda rng, n: pd.to_timedelta(rng.integers(0, 4, n) * 300, "ns"),
    "decimals": lambda rng, n: [Decimal(int(number)) / 10 for number in rng.integers(0, 200, n)],
    "numbers with words": lambda rng, n: np.where(
        rng.random(n) < 0.1, rng.choice([" ", "NA", "1,234"], n), rng.integers(0, 900, n).astype(str)
    ),
    "few numbers spelt many ways": lambda rng, n: [f"{v % 3}.{'0' * (v % 11)}" for v in rng.integers(0, 99, n)],
    "zip": lambda rng, n: np.where(rng.random(n) < 0.1, "unknown", (stores(rng, n) + 10_000).astype(str)),
    "clock times": lambda rng, n: [f"{minutes // 60:02}:{minutes % 60:02}" for minutes in rng.integers(0, 1440, n)],
    "dates, with 0 for none": lambda rng, n: np.where(early(n, 2 / 3), days(rng, n).strftime("%Y-%m-%d"), "0"),
    "<10 among numbers": lambda rng, n: np.where(np.arange(n) % 10, (np.arange(n) * 50 // n).astype(str), "<10"),
    "2 and '2', pooled": lambda rng, n: mixed(
        *(f"v{v}" if i % 2 else int(v) if i % 50 else str(v) for i, v in enumerate(stores(rng, n)))
    ),
    "dates 300 ns apart": lambda rng, n: START.as_unit("ns") + pd.to_timedelta(rng.integers(0, 9, n) * 300, "ns"),
}


def one_hot(rng, chance):
    winner = rng.integers(0, 3, chance.size) * (rng.random(chance.size) < chance)
    return {f"class {c}": ((winner == c) & (np.arange(chance.size) % 41 > 0)).astype(int) for c in range(3)}


# Each takes a generator and each row's chance, and gives the target's columns.
TARGETS = {
    "yes or no": lambda rng, p: {"y": rng.random(p.size) < p},
    "labels with gaps": lambda rng, p: {
        "y": np.where(
            early(p.size, 0.1), " ", np.where(rng.random(p.size) < p, "a ", rng.choice(["a", "b", "c"], p.size))
        )
    },
    "a late class": lambda rng, p: {"y": np.where(early(p.size, 0.97), rng.random(p.size) < p, 500)},
    "an amount": lambda rng, p: {"y": np.where(rng.random(p.size) < 0.05, np.nan, 100 * p + rng.normal(size=p.size))},
    "an amount as text": lambda rng, p: {"y": (100 * p + rng.integers(0, 30, p.size)).astype(str)},
    "a probability, whole at first": lambda rng, p: {
        "y": np.where(early(p.size, 0.5), p > 0.5, p * rng.random(p.size))
    },
    "a rare event's probability": lambda rng, p: {"y": p * rng.random(p.size) / 10},
    "one-hot, some with no class": one_hot,
}


def awkward_table(seed, rows=600, width=5):
    """A frame and the arguments of its fit. Consecutive seeds go through all the columns and targets."""
    rng = np.random.default_rng(seed)
    kinds = list(COLUMNS)
    names = [kinds[(seed * width + position) % len(kinds)] for position in range(width)]
    driver = rng.integers(0, 3, rows)
    targets = list(TARGETS.values())[seed % len(TARGETS)](rng, 0.2 + 0.25 * driver)
    df = pd.DataFrame({"driver": driver, **{name: COLUMNS[name](rng, rows) for name in names}, **targets})
    return df, {"target_cols": list(targets), "num_samples_local_expl": 17}

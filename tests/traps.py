"""Tables that invite a confident, wrong answer. Each takes a generator, and has the target `y`."""

import itertools

import numpy as np
import pandas as pd


def noise(rng, rows, columns, levels=5):
    return pd.DataFrame(rng.integers(0, levels, (rows, columns))).add_prefix("noise")


def cut_off(rng):
    df = noise(rng, 100_000, 3).assign(score=rng.normal(690, 70, 100_000).round())
    return df.assign(y=df.score >= 580)


def risky_tail(rng):
    df = noise(rng, 10_000, 2).assign(balance=rng.normal(830, 480, 10_000).clip(0))
    return df.assign(y=1 / (1 + np.exp(10.6 - 0.0055 * df.balance)))


def special_code(rng):
    months = rng.permutation(np.r_[[-9] * 40, [-7] * 40, np.arange(920) % 89 + 1])
    return pd.DataFrame({"months": months, "y": months == -9})


def near_copies(rng):
    wealth, b = rng.normal(size=(2, 20_000))
    df = pd.DataFrame({f"balance{j}": wealth + 0.2 * rng.normal(size=20_000) for j in range(12)})
    return df.assign(b=b, y=wealth + 0.8 * b > 0)


def only_together(rng):
    df = noise(rng, 5_000, 30).assign(a=rng.integers(0, 2, 5_000), b=rng.normal(size=5_000))
    return df.assign(y=(df.a == 1) ^ (df.b > 0) ^ (rng.random(5_000) < 0.1))


def small_group(rng):
    """With each row's merit, which is no column."""
    merit = rng.normal(size=30_000)
    df = pd.DataFrame({f"sign{j}": merit + 0.5 * rng.normal(size=30_000) for j in range(12)})
    df["group"] = rng.choice(["a", "b", "c", "d"], 30_000, p=[0.6, 0.3, 0.07, 0.03])
    return df.assign(y=(merit > 0.5) & (df.group != "d")), merit


def rare_driver(rng):
    df = pd.DataFrame({"region": rng.integers(0, 15, 20_000), "channel": rng.integers(0, 10, 20_000)})
    df["bankrupt"] = rng.random(20_000) < 0.005
    return df.assign(y=np.where(df.bankrupt, 0.95, 0.02))


def beyond_the_range(rng):
    df = noise(rng, 20_000, 2).assign(defaults=rng.integers(0, 6, 20_000))
    return df.assign(y=df.defaults >= 3)


def copies(rng, times=2):
    df = noise(rng, 1_000, 7).assign(a=rng.integers(0, 2, 1_000))
    df["y"] = rng.random(1_000) < 0.3 + 0.15 * df.a
    return df.loc[df.index.repeat(times)].reset_index(drop=True)


def one_outlier(rng):
    df = noise(rng, 20_000, 7).assign(a=rng.integers(0, 2, 20_000))
    return df.assign(y=np.r_[999_999, rng.normal(100 + 10 * df.a, 10)[1:]])


def big_spenders(rng):
    df = noise(rng, 20_000, 4).assign(corporate=rng.random(20_000) < 0.003)
    return df.assign(y=rng.normal(50, 10, 20_000) * np.where(df.corporate, 1_000, 1))


def truth_table(rng):
    df = pd.DataFrame(itertools.product(range(3), range(3), range(2)), columns=["a", "b", "c"])
    return df.assign(y=df.a == df.b)


def twenty_rows(rng):
    df = pd.DataFrame(rng.normal(size=(20, 6))).add_prefix("x")
    return df.assign(y=df.x3 > 0)


def place_in_class(rng):
    df = noise(rng, 5_000, 2).assign(place=rng.permutation(5_000) + 1)
    return df.assign(y=df.place <= 500)


def one_hot(rng):
    df = pd.DataFrame({"job": rng.integers(0, 12, 20_000), "region": rng.integers(0, 6, 20_000)})
    df["sex"] = rng.choice(["f", "m"], 20_000)
    y = rng.random(20_000) < 0.05 + 0.04 * df.job + 0.03 * df.region + 0.2 * (df.sex == "f")
    return pd.get_dummies(df, columns=list(df)).assign(y=y)


def pure_noise(rng, columns=500):
    return noise(rng, 2_000, columns).assign(y=rng.random(2_000) < 0.3)


def five_classes(rng):
    df = pd.DataFrame(rng.normal(size=(1_000, 8))).add_prefix("x")
    return df.assign(y=(2 * df.to_numpy()[:, :5] + rng.normal(size=(1_000, 5))).argmax(axis=1))

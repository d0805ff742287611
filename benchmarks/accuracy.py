"""How near each engine comes to known truth, as in docs/accuracy.md: python -m benchmarks.accuracy"""

import argparse
import itertools
import math
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from xaio_gpu import Explainer

from . import real, workload
from .measure import heading, line

REAL = [f"f{j}" for j in range(6)]
NOISE = {"noise 3": 3, "noise 12": 12}
SIZES = (600, 5000, 50_000)
COMPARED_ROWS = 2000  # of a fit, whose values are set against a known function's

Product = dict[str, pd.Series]  # each factor, by the column that it is a function of


def populations(rows: int, seed: int) -> dict[str, pd.DataFrame]:
    """Return a table for each kind of target `y`, with the benchmark's first six features and two noise columns."""
    df, chance, rng = workload.population(rows, len(REAL), seed)
    f = [df[name].array.codes for name in REAL]
    a, b, c, flipped = f[0] == 1, f[1] == 0, f[2] % 2 == 1, rng.random(rows) < 0.15
    targets = {
        "the benchmark table's": rng.random(rows) < chance,
        "XOR of two features, 15% noise": a ^ b ^ flipped,
        "parity of three features, 15% noise": a ^ b ^ c ^ flipped,
        "a noiseless rule on three features": (a & ~b) | (f[2] == 3),
        "parity of four features, 15% noise": a ^ b ^ c ^ (f[4] % 2 == 1) ^ flipped,
    }
    df = df.assign(**{name: rng.integers(0, levels, rows, np.int8) for name, levels in NOISE.items()})
    return {name: df.assign(y=y) for name, y in targets.items()}


def shapley(explainer: Explainer, names: list[str]) -> np.ndarray:
    """Return the last class's Shapley values as [row, feature], with 0 for a feature that was not explained."""
    explanation = explainer.explain()
    return (
        pd.DataFrame(explanation.values[:, :, -1], columns=explanation.feature_names)
        .reindex(columns=names)
        .fillna(0)
        .to_numpy()
    )


def against_truth(rows: int, seeds: int, sizes: tuple[int, ...]) -> None:
    """Print each engine's error against LIDE on the whole population. The noise columns' true values are 0."""
    names, records = [*REAL, *NOISE], []
    for seed in range(seeds):
        for target, df in populations(rows, seed).items():
            truth = shapley(Explainer("LIDE").fit(df, REAL, "y"), names)
            drivers = [name for name, size in zip(names, np.abs(truth).mean(axis=0), strict=True) if size >= 0.03]
            for size in sizes:
                for part in (slice(k * size, (k + 1) * size) for k in range(3)):
                    record = {"target": target, "rows": size}
                    for engine in ("LIDE", "smoothed"):
                        explainer = Explainer(engine).fit(df[part], names, "y")
                        rank = explainer.global_explainability.set_index("feature")["rank"]
                        record[engine] = np.mean((shapley(explainer, names) - truth[part]) ** 2)
                        record[f"{engine} order"] = rank[list(NOISE)].min() > rank[drivers].max()
                    records.append(record)
    heading("Target", "Rows", "LIDE's RMSE", "Smoothed RMSE", "Ratio", "Worst sample", "Noise last: LIDE", "Smoothed")
    for (target, size), runs in pd.DataFrame(records).groupby(["target", "rows"], sort=False):
        lide, smoothed = np.sqrt(runs[["LIDE", "smoothed"]].mean())
        worst = np.sqrt(runs["smoothed"] / runs["LIDE"]).max()
        orders = (f"{runs[f'{engine} order'].sum()} of {len(runs)}" for engine in ("LIDE", "smoothed"))
        line(target, f"{size:,}", f"{lide:.4f}", f"{smoothed:.4f}", f"{smoothed / lide:.2f}", f"{worst:.2f}", *orders)


def _independent_columns(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "a": rng.normal(size=rows),
            "b": rng.uniform(-2, 2, rows),
            "age": rng.integers(18, 80, rows),
            "kind": rng.choice(list("pqrst"), rows, p=[0.4, 0.25, 0.2, 0.1, 0.05]),
            "flag": rng.random(rows) < 0.3,
            "noise": rng.normal(size=rows),
        }
    )


def known_functions(x: pd.DataFrame) -> dict[str, list[Product]]:
    """Return the test functions by name, each as a sum of products."""
    by_kind = x["kind"].map({"p": 0.0, "q": 0.6, "r": -0.5, "s": 1.0, "t": -1.0})
    smooth = [{"a": 0.8 * x["a"]}, {"b": np.sin(1.5 * x["b"])}, {"kind": by_kind}]
    steps = [{"age": 1.5 * (x["age"] >= 65)}, {"a": -1.0 * (x["a"] > 0.5)}, {"flag": 0.8 * x["flag"]}]
    together = [{"a": x["a"], "b": 0.5 * x["b"]}, {"kind": by_kind, "flag": 1.5 * x["flag"]}]
    rule = [{"age": 2.5 * (x["age"] < 40), "b": 1.0 * (x["b"] > -1), "flag": 1.0 * ~x["flag"]}]
    return {
        "smooth effects": smooth,
        "cut-offs": steps,
        "both, and two interactions": smooth + steps + together,
        "a rule on three columns": rule,
    }


def own_values(products: list[Product], x: pd.DataFrame) -> pd.DataFrame:
    """Return a function's exact Shapley values. The columns are independent, so an absent factor counts as its mean."""
    values = pd.DataFrame(0.0, x.index, x.columns)
    for product in products:
        for name, factor in product.items():
            others = [other for key, other in product.items() if key != name]
            for size in range(len(product)):
                for known in itertools.combinations(range(len(others)), size):
                    rest = math.prod(other if k in known else other.mean() for k, other in enumerate(others))
                    values[name] += (factor - factor.mean()) * rest / (len(product) * math.comb(len(others), size))
    return values


def _drawn(link: str, score: pd.Series, rng: np.random.Generator) -> np.ndarray:
    """Return a random target whose mean, on the link's scale, is the centred score."""
    centred = score - score.mean()
    if link == "logit":
        return rng.random(len(score)) < 1 / (1 + np.exp(-centred))
    return rng.poisson(np.exp(centred)) if link == "log" else centred + rng.normal(size=len(score))


def against_known_functions(seeds: int, sizes: tuple[int, ...]) -> None:
    """Print the RMSE of `direct`'s values on the link's scale, as a share of the true values' root mean square."""
    errors = defaultdict(list)
    for size, seed in itertools.product(sizes, range(seeds)):
        rng = np.random.default_rng(seed)
        x = _independent_columns(size, rng)
        for (name, products), link in itertools.product(known_functions(x).items(), ("identity", "logit", "log")):
            y = _drawn(link, sum(math.prod(product.values()) for product in products), rng)
            kind = "classes" if link == "logit" else "numeric"
            explainer = Explainer(link=link).fit(x.assign(y=y), target_cols="y", target_type=kind)
            found = explainer.explain(x[:COMPARED_ROWS])
            values = pd.DataFrame(found.link_values[:, :, -1], columns=found.feature_names)
            truth = own_values(products, x)[:COMPARED_ROWS]
            wrong = values.reindex(columns=x.columns, fill_value=0.0) - truth
            errors[name, link, size].append(np.linalg.norm(wrong) / np.linalg.norm(truth))
    heading("Function", "Link", *(f"`direct`'s error at {size:,} rows (worst)" for size in sizes))
    for name, link in dict.fromkeys(key[:2] for key in errors):
        by_size = (errors[name, link, size] for size in sizes)
        line(name, link, *(f"{np.mean(own):.0%} ({max(own):.0%})" for own in by_size))


def against_chance(rows: int, samples: int, sizes: tuple[int, ...]) -> None:
    """Print how often the noise columns, and the real ones, stand above the chance level."""
    heading("Rows", "Engine", "Noise columns above chance", "Real features above chance")
    tables = [populations(rows, seed)["the benchmark table's"] for seed in range(samples)]
    for size in sizes:
        for engine in ("LIDE", "direct", "smoothed"):
            levels = [Explainer(engine).fit(df.head(size), target_cols="y").chance_level() for df in tables]
            above = pd.concat(levels).set_index("feature")["above_chance"]
            line(f"{size:,}", engine, *(f"{part.sum()} of {len(part)}" for part in (above[list(NOISE)], above[REAL])))


def on_real_data(folder: Path, seeds: int) -> None:
    """Print two engines' errors on 2,000 rows, against LIDE on the whole table's four best features and their bins."""
    heading("Table", "LIDE's RMSE", "Smoothed RMSE", "Ratio", "Worst sample")
    for file, target in [("adult_train", "class"), ("telco_churn", "Churn"), ("mushroom", "target")]:
        raw = pd.read_csv(folder / f"{file}.csv")
        whole = Explainer("LIDE", number_of_features=4).fit(raw, target_cols=target)
        names = whole.explain().feature_names
        labels = whole.explain().to_frame().drop_duplicates(["id", "feature"])
        df, truth = (
            labels.pivot(index="id", columns="feature", values="value").assign(y=raw[target]),
            shapley(whole, names),
        )
        errors = np.array(
            [
                [
                    np.mean((shapley(Explainer(engine).fit(part, names, "y"), names) - truth[part.index]) ** 2)
                    for engine in ("LIDE", "smoothed")
                ]
                for part in (df.sample(2000, random_state=seed) for seed in range(seeds))
            ]
        )
        (lide, smoothed), worst = np.sqrt(errors.mean(axis=0)), np.sqrt(errors[:, 1] / errors[:, 0]).max()
        line(f"{file}, {len(raw):,} rows", f"{lide:.4f}", f"{smoothed:.4f}", f"{smoothed / lide:.2f}", f"{worst:.2f}")


def _r2(y: pd.Series, guess: np.ndarray) -> float:
    return 1 - ((y - guess) ** 2).mean() / y.var(ddof=0)


def _held_out_r2(explainer: Explainer, x: pd.DataFrame, y: pd.Series) -> float:
    found = explainer.explain(x)
    target = -1 if y.dtype == bool else 0
    return _r2(y.astype(float), found.base_values[target] + found.values[:, :, target].sum(axis=1))


def against_a_booster(folder: Path, names: tuple[str, ...]) -> None:
    """Print our R² and LightGBM's on a held-out quarter of the rows. LightGBM is given every column, unbinned."""
    heading("Table", "Rows", "`fidelity`", "Our R², held out", "LightGBM's", "Ratio")
    for name in names:
        x, y = real.case(name, folder)
        fitted = np.random.default_rng(0).random(len(x)) < 0.75
        explainer = Explainer().fit(x[fitted], y[fitted])
        ours = _held_out_r2(explainer, x[~fitted], y[~fitted])
        y = y.astype(float)
        coded = real.for_booster(x)
        theirs = _r2(y[~fitted], real.booster().fit(coded[fitted], y[fitted]).predict(coded[~fitted]))
        line(name, f"{len(x):,}", f"{explainer.fidelity:.3f}", f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}")


def fidelity_against_fresh_rows(folder: Path, names: tuple[str, ...], seeds: int) -> None:
    """Print how far the `fidelity` of a fit on 10,000 rows lies from its R² on all the other rows."""
    heading("Table", "Mean R² on the other rows", "`fidelity` less that: mean", "Furthest")
    for name in names:
        x, y = real.case(name, folder)
        measured = []
        gaps = []
        for seed in range(seeds):
            fitted = np.random.default_rng(seed).permutation(len(x)) < 10_000
            explainer = Explainer().fit(x[fitted], y[fitted])
            measured.append(_held_out_r2(explainer, x[~fitted], y[~fitted]))
            gaps.append(explainer.fidelity - measured[-1])
        line(name, f"{np.mean(measured):.3f}", f"{np.mean(gaps):+.3f}", f"{max(gaps, key=abs):+.3f}")


def on_pure_noise(widths: tuple[int, ...], tables: int) -> None:
    """Print how many tables of 2,000 rows with a purely random target have a feature above its chance level."""
    heading("Columns", "Of five levels", "Continuous")
    for width in widths:
        found = np.zeros(2, int)
        for seed in range(tables):
            rng = np.random.default_rng(seed)
            y = rng.random(2000) < 0.3
            kinds = rng.integers(0, 5, (2000, width)), rng.normal(size=(2000, width))
            found += [Explainer().fit(x, y).chance_level()["above_chance"].any() for x in kinds]
        line(width, *(f"{count} of {tables}" for count in found))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a quick run, whose figures mean little")
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    options = parser.parse_args(arguments)
    sizes = (200,) if options.small else SIZES
    against_truth(*((5000, 1) if options.small else (3_000_000, 5)), sizes)
    against_known_functions(1 if options.small else 5, sizes)
    against_chance(max(sizes), 1 if options.small else 20, sizes[:2])
    on_pure_noise(*(((6,), 1) if options.small else ((6, 60, 500), 40)))
    if options.data.is_dir():
        against_a_booster(options.data, ("telco",) if options.small else real.FIDELITY_CASES)
        large = ("adult", "adult_model", "diamonds", "rule")
        fidelity_against_fresh_rows(options.data, *((large[:1], 1) if options.small else (large, 10)))
        on_real_data(options.data, 1 if options.small else 10)


if __name__ == "__main__":
    main()

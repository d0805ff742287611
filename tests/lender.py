"""A lender's applicants, its wording, and its nightly job."""

import json
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from xaio_gpu import Explainer
from xaio_gpu.cli import main

FEATURES = ["score", "income", "debt", "housing", "employer", "verified", "sex", "term"]
WORDING = pd.DataFrame(
    [
        *((name, "for", None, "declined", f"R{j}", f"your {name}, {{value}}") for j, name in enumerate(FEATURES)),
        ("housing", None, "rent", None, "H1", "you rent your home"),
        ("score", None, -9, None, "S9", "you have no credit file"),
    ],
    columns=["feature", "direction", "value", "target", "code", "text"],
)


def applicants(rows, seed):
    rng = np.random.default_rng(seed)
    common = rng.choice([f"Firm {letter}" for letter in "ABCDEF"], rows)
    df = pd.DataFrame(
        {
            "applicant": [f"A{seed}-{n}" for n in range(rows)],
            "score": np.where(rng.random(rows) < 0.04, -9, rng.normal(680, 60, rows).clip(300, 850).round()).astype(
                int
            ),
            "income": (rng.lognormal(10.8, 0.5, rows) * (rng.random(rows) > 0.03)).round(),
            "debt": rng.beta(2, 5, rows).round(3),
            "housing": rng.choice(["own", "rent", "mortgage"], rows),
            "employer": np.where(rng.random(rows) < 0.05, [f"Shop {n}" for n in rng.integers(0, 9999, rows)], common),
            "verified": rng.random(rows) < 0.7,
            "sex": rng.choice(["female", "male"], rows),
            "term": rng.choice([36, 60], rows),
        }
    )
    risk = (
        (660 - df["score"].replace(-9, 600)) / 40
        + 4 * (df["debt"] - 0.3)
        + 1.0 * (df["income"] < 35_000)
        + 0.8 * (df["housing"] == "rent")
        + 0.8 * (df["employer"] == "Firm A")
        - 0.8 * df["verified"]
        + 0.8 * (df["sex"] == "female")
        + 0.5 * (df["term"] == 60)
    )
    return df.assign(decision=np.where(risk + rng.logistic(size=rows) / 2 > 1, "declined", "approved"))


FITTED_ROWS = applicants(6000, 0)
TONIGHT = applicants(1000, 1).drop(columns="decision")


@cache
def _saved_bytes(engine):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "fit"
        Explainer(engine).fit(FITTED_ROWS, target_cols="decision", id_col="applicant").save(path)
        return path.read_bytes()


def saved(folder, engine="smoothed", wording=None):
    path = folder / "lender.xaio"
    path.write_bytes(_saved_bytes(engine))
    if wording is not None:
        explainer = Explainer.load(path)
        explainer.wording = wording
        explainer.save(path)
    return path


def loaded(folder, engine="smoothed", wording=None):
    return Explainer.load(saved(folder, engine, wording))


def cited(reasons):
    return [[reason["attr"] for reason in json.loads(text)] for text in reasons["REASON_CODE"]]


def apply(folder, feed, *options, name="tonight.csv", wording=None):
    """The exit status, and the output if there is any. The feed is a frame, or a file's text."""
    path, out = folder / name, folder / "out.parquet"
    if isinstance(feed, str):
        path.write_bytes(feed.encode())
    elif name.endswith(".csv"):
        feed.to_csv(path, index=False)
    else:
        feed.to_parquet(path)
    out.unlink(missing_ok=True)
    status = main(["apply", str(saved(folder, wording=wording)), str(path), "--out", str(out), *map(str, options)])
    return status, pd.read_parquet(out) if out.exists() else None


def plain(table):
    """As Python's values, whatever the columns' types."""
    return table.astype(object).where(table.notna(), None).to_dict("list")

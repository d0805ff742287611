"""Polars' 128-bit integers keep every digit, with or without nulls."""

import pytest

from xaio_gpu import Explainer

pl = pytest.importorskip("polars")

LARGE = [
    ("Int128", 2**60),
    ("Int128", -(2**60)),
    ("Int128", 2**63 - 1),
    ("Int128", -(2**63) - 1),
    ("Int128", 2**100),
    ("UInt128", 2**60),
    ("UInt128", 2**64 - 2),
    ("UInt128", 2**64 - 1),
]


def wide_series(values, type_name):
    if not hasattr(pl, type_name):
        pytest.skip(f"this Polars has no {type_name}")
    return pl.Series(values, dtype=getattr(pl, type_name))


@pytest.mark.parametrize(("type_name", "large"), LARGE)
def test_neighbouring_values_stay_apart_beside_nulls(type_name, large):
    df = pl.DataFrame({"x": wide_series([large, large + 1, None] * 40, type_name), "y": [0, 1, 0] * 40})
    explanation = Explainer("LIDE", backend="numpy").fit(df, ["x"], "y").explain(df.head(3))
    assert explanation.values[:, 0, -1] == pytest.approx([-1 / 3, 2 / 3, -1 / 3])


@pytest.mark.parametrize(("type_name", "large"), LARGE)
def test_ids_keep_every_digit(type_name, large):
    ids = [large, large + 1, 7]
    df = pl.DataFrame({"id": wide_series(ids, type_name), "x": ["a", "b", "a"], "y": [0, 1, 0]})
    explanation = Explainer("LIDE", backend="numpy").fit(df, ["x"], "y", id_col="id").explain(df)
    assert explanation.ids.tolist() == ids


def test_ids_beside_a_null_keep_every_digit():
    df = pl.DataFrame({"id": [2**60, 2**60 + 1, None], "x": ["a", "b", "a"], "y": [0, 1, 0]})
    explanation = Explainer("LIDE", backend="numpy").fit(df.drop("id"), ["x"], "y").explain(df, id_col="id")
    assert explanation.ids[:2].tolist() == [2**60, 2**60 + 1]

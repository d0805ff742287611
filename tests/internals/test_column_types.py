"""Which columns hold text, and the shapes by which many texts are matched at once."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from xaio_gpu.tables.table import Table
from xaio_gpu.text import numerals
from xaio_gpu.text.shapes import TEXT, ShapedTexts

pytestmark = pytest.mark.old_versions


@pytest.mark.parametrize(
    ("column", "is_text"),
    [
        (pa.array(["a"], pa.string_view()), True),
        (pa.array(["a"]).dictionary_encode(), True),
        (pd.Series(["a"], dtype=pd.ArrowDtype(pa.large_string())), True),
        (pd.arrays.ArrowExtensionArray(pa.array(["a"], pa.string_view())), True),
        (pd.Series([1], dtype=object), True),
        (pd.Categorical([1], ordered=True), True),
        (np.array(["a"]), True),
        ([1], True),
        (pa.array([{"a": "b"}]), False),
        (pa.array([Decimal(100)], pa.decimal128(3, -2)), False),
        (pd.period_range("2020", periods=1), False),
        (np.array([1.5]), False),
    ],
)
def test_which_types_hold_text(column, is_text):
    assert Table({"x": column}).holds_text("x") is is_text


@pytest.mark.parametrize("seed", range(3))
def test_shapes_match_as_their_texts_do(seed):
    rng = np.random.default_rng(seed)
    texts = ["".join(rng.choice(list("0001234567,.- $/:é"), rng.integers(0, 9))) for _ in range(5000)]
    some = ShapedTexts.of(pd.Series(texts, dtype=TEXT)[100:])
    for pattern in (numerals._PADDED, numerals._PLAIN, *numerals._NUMBER.values(), r"\d\d?:\d\d"):
        expected = [bool(re.fullmatch(pattern, one.replace("$", ""))) for one in texts[100:]]
        assert any(expected)
        assert some.replaced("[$]", "").matching(pattern).tolist() == expected


def test_shapes_are_cut_into_the_parts_of_their_texts():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("0012349:年é "), rng.integers(0, 7))) for _ in range(5000)]
    pattern = r"(?P<first>\d+)(?:(?P<mark>[:年])(?P<second>\d\d?))?(?P<rest>[é ]*)(?P<never>x)?"
    matches = {position: re.fullmatch(pattern, text) for position, text in enumerate(texts[100:], 100)}
    expected = {position: match.groupdict("") for position, match in matches.items() if match}
    assert ShapedTexts.of(pd.Series(texts, dtype=TEXT)[100:]).parts(pattern).to_dict("index") == expected

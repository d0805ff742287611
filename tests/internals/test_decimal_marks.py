"""An ordinary fit makes no pass to look for the table's decimal mark."""

import pandas as pd
import pytest

from xaio_gpu.profiling import decimal_marks

from ..test_one_spelling import CLASSES, STEPS, WITH_COMMA, fit_frame


@pytest.mark.parametrize("target", [CLASSES, WITH_COMMA, STEPS, [f"{100 * step:,}" for step in STEPS]])
def test_other_columns_are_read_only_for_an_open_mark(target, monkeypatch):
    monkeypatch.setattr(decimal_marks, "gather_signs", lambda *_: pytest.fail("another column was read"))
    fit_frame(pd.DataFrame({"x": WITH_COMMA, "n": STEPS + 1, "y": target}), weight_col="n")

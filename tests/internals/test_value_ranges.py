"""A binned column's common numbers, against pandas' counts."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.tables import column_forms

from ..work_sizes import cpu_work_in_pieces_of
from .insides import fit_of


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("max_tallied", [30, 2000], ids=["hashed", "tallied"])
def test_common_numbers(max_tallied, dtype, backend, monkeypatch, rng):
    monkeypatch.setattr(column_forms, "MAX_TALLIED_VALUES", max_tallied)
    repeated = np.repeat([0.0, -0.0, 0.1, 2.5, 7.0, np.inf, -np.inf, np.nan], [10, 10, 300, 19, 20, 25, 30, 40])
    x = rng.permutation(np.append(repeated, rng.normal(size=500))).astype(dtype)
    with cpu_work_in_pieces_of(100):
        fitted = Explainer("LIDE", backend=backend).fit(pd.DataFrame({"x": x}), x > 0.5)
    (coding,) = fit_of(fitted).engine.codebook
    rows = pd.Series(x).value_counts().sort_index()
    assert coding.baseline.common == list(rows[rows >= 20].items())

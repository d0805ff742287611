"""The viewer's files against XAIoGraphs' own. Their weights depend on which rows are shown, which `fit` chooses."""

import json

import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.explanation.explanation import explained_of
from xaio_gpu.report import xaioweb

from ..test_xaioweb import read
from .insides import fit_of

pytestmark = pytest.mark.old_versions


def test_same_keys_types_order_and_values_as_xaiographs(shared):
    folder = shared / "parity" / "titanic"
    case, theirs = json.loads((folder / "case.json").read_text()), read(folder / "xaioweb")
    explainer = Explainer("LIDE").fit(pd.read_csv(folder / "input.csv"), case["feature_cols"], case["target_cols"])
    shown = explained_of(explainer.sample(ids=[record["id"] for record in theirs["local_dataset_reliability"]][::-1]))
    ours = json.loads(json.dumps(xaioweb.explainer_files(fit_of(explainer), shown)))
    assert sorted(ours) == sorted(theirs)
    for name in theirs:
        for one, other in zip(ours[name], theirs[name], strict=True):
            assert [(key, type(value)) for key, value in one.items()] == [(k, type(v)) for k, v in other.items()], name
            for key, value in other.items():
                if key == "reliability" and {one[key], value} in ({0.12, 0.13}, {0.87, 0.88}):
                    continue  # exactly halfway; see test_parity.py
                fraction = isinstance(value, float) or (isinstance(value, str) and "0." in value[:3])
                assert float(one[key]) == pytest.approx(float(value), abs=2e-10) if fraction else one[key] == value, (
                    name,
                    other,
                )

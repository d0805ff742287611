"""The files that `fit` writes for XAIoGraphs' viewer."""

import json

import pandas as pd
import pytest

from xaio_gpu import Explainer

from .helpers import customers, random_table

pytestmark = pytest.mark.old_versions


def read(folder):
    return {file.stem: json.loads(file.read_text()) for file in folder.glob("*.json")}


@pytest.mark.parametrize("features", [None, ["plan"]])
@pytest.mark.parametrize("target", ["churn", "income"])
def test_fit_writes_eleven_files(target, features, backend, tmp_path):
    (tmp_path / "mine.txt").write_text("kept")
    explainer = Explainer("smoothed", tmp_path, backend=backend).fit(
        customers(), features, target, 20, 200, id_col="name"
    )
    files = read(tmp_path)
    assert (len(files), len(list(tmp_path.iterdir()))) == (11, 12)
    assert [record["id"] for record in files["local_dataset_reliability"]] == sorted(explainer.sample_ids_to_display)
    assert {record["total_count"] for record in files["global_graph_nodes"]} == {200}
    width = len(files["global_explainability"])
    assert sum(record["count"] for record in files["global_graph_edges"]) == 200 * width * (width - 1) // 2


def test_defects_of_xaiographs_are_not_copied(tmp_path):
    df, _, targets = random_table(0, 500)
    names = {"f0": "age", "f1": "age_group", "f2": "target", "f3": "close"}
    df = df.rename(columns=names).assign(close=lambda df: 0.101 + df["close"] / 1000)
    df = df.assign(t0=df["age"], t1=1 - df["age"])
    tiny = pd.concat([df.assign(faint=0), df.assign(faint=1)] * 20 + [df.head(1).assign(faint=0)])
    Explainer("LIDE", tmp_path / "new").fit(tiny, [*names.values(), "faint"], targets)
    files = read(tmp_path / "new")
    assert files["global_explainability"][-1]["feature_name"] == "faint"
    assert "e-" in files["global_explainability"][-1]["feature_importance"]
    cells = {(cell["feature_name"], cell["feature_value"]) for cell in files["global_heatmap_feat_val"]}
    assert {("age_group", "2"), ("close", "0.101"), ("target ", "3")} <= cells
    assert [record["target"] for record in files["global_target_explainability"]] == targets


def test_bad_destination_is_refused_before_the_fit(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="Choose another destination_path"):
        Explainer("LIDE", tmp_path / "file" / "below").fit(*random_table(0))

"""Fairness and Why against xaiographs 2.0.0's own outputs."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, Fairness, Why

pytestmark = pytest.mark.old_versions


def read_case(shared, name):
    folder = shared / "parity" / "fairness" / name.partition("/")[0]
    case = json.loads((folder / "case.json").read_text("utf-8"))
    case |= case["three_classes"] if "/" in name else {}
    return shared / "parity" / "fairness" / name, case, pd.read_csv(folder / "input.csv")


def assert_same(ours, theirs):
    assert len(ours) == len(theirs)
    for name in theirs:
        if theirs[name].dtype.kind == "f":
            np.testing.assert_allclose(ours[name].astype(float), theirs[name], atol=1e-12, rtol=0, err_msg=name)
        else:
            assert list(map(str, ours[name])) == list(map(str, theirs[name])), name


def fitted(shared, name, destination=None):
    folder, case, df = read_case(shared, name)
    columns = case["sensitive_cols"], case["target_col"], case["predict_col"]
    # The rival grades a group however small it is.
    return folder, case, df, Fairness(destination).fit(df[case["fairness_input_cols"]], *columns, min_rows=1)


@pytest.mark.parametrize("name", ["titanic", "compas"])
def test_fairness(name, shared, tmp_path):
    folder, _, _, fairness = fitted(shared, name, tmp_path)
    for table in ("fairness_info", "fairness_global_info", "highest_correlation_features"):
        theirs = pd.read_csv(folder / f"{table}.csv")
        assert getattr(fairness, table).columns[: theirs.shape[1]].tolist() == theirs.columns.tolist()
        assert_same(getattr(fairness, table), theirs)
    for table in ("confusion_matrix", "correlation_matrix"):
        theirs = pd.read_csv(folder / f"{table}.csv", index_col=0)
        assert getattr(fairness, table).index.tolist() == theirs.index.tolist()
        assert_same(getattr(fairness, table), theirs)
    paths = list((folder / "xaioweb").glob("fairness_*.json"))
    assert len(paths) == 6
    for path in paths:
        theirs = json.loads(path.read_text("utf-8"))
        ours = json.loads((tmp_path / path.name).read_text("utf-8"))
        assert ours == [pytest.approx(record, abs=1.1e-10) for record in theirs]
        assert list(map(list, ours)) == list(map(list, theirs))


def test_three_classes_differ_only_where_the_rival_makes_a_rate_up(shared):
    folder, case, df, fairness = fitted(shared, "compas/three_classes")
    theirs = pd.read_csv(folder / "fairness_info.csv")
    made_up = 0
    for criterion, column in [("separation", case["target_col"]), ("sufficiency", case["predict_col"])]:
        for row in theirs[~theirs["is_binary_sensitive_feature"]].itertuples():
            of_the_class = df[df[column] == row.target_label]
            if not (of_the_class[row.sensitive_feature] == row.sensitive_value).any():
                theirs.loc[row.Index, [f"{criterion}_score", f"{criterion}_category"]] = np.nan, "not measurable"
                made_up += 1
    assert made_up
    assert_same(fairness.fairness_info, theirs)
    overall = pd.read_csv(folder / "fairness_global_info.csv")
    assert_same(fairness.fairness_global_info, overall[["sensitive_feature", "independence_global_score"]])
    assert_same(fairness.confusion_matrix, pd.read_csv(folder / "confusion_matrix.csv", index_col=0))


@pytest.mark.parametrize("name", ["titanic", "compas"])
def test_why_gives_the_same_phrases_where_the_rival_is_right(name, shared):
    folder, case, df = read_case(shared, name)
    explainer = Explainer(**case["explainer"]).fit(df, case["feature_cols"], case["target_cols"])
    tables = [
        pd.read_csv(folder / f"{table}.csv")
        for table in ("values_semantics", "target_values_semantics", "why_templates")
    ]
    options = case["why"]["why_en"]
    why = Why("en", explainer, *tables, options["n_values"], options["n_target_values"], options["min_reliability"])
    ours = why.fit(template_index=options["template_index"]).why_explanation.set_index("id")["reason"]
    theirs = pd.read_csv(folder / "why_en.csv").set_index("id")["reason"]

    def words(sentence):
        return sorted(re.split(r"[ ;.]+", sentence.lower()))

    local = explainer.local_feature_value_explainability
    local = local[
        local["feature_value"].isin(tables[0]["feature_value"])
        & local["feature_value"].isin(tables[1]["feature_value"])
    ]
    strongest = local.groupby("id")["importance"].agg(lambda values: [*sorted(values, reverse=True), -1.0][:3])
    is_clear = [strongest[key][1] > max(strongest[key][2] + 1e-6, 0) for key in theirs.index]
    assert sum(is_clear) > 200
    assert list(map(words, ours[theirs.index[is_clear]])) == list(map(words, theirs[is_clear]))

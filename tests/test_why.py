"""Why: against the explainer's own local table, and on the rival's defects."""

import json
import re

import pandas as pd
import pytest

from xaio_gpu import Explainer, Fairness, NotFittedError, Why
from xaio_gpu.datasets import load_titanic_discretized, load_titanic_why

from .helpers import cut_up

pytestmark = pytest.mark.old_versions

DF, FEATURES, TARGETS, TRUTH, PREDICTION = load_titanic_discretized()
NAMES = load_titanic_why()[0]["feature_value"]
VALUES = pd.DataFrame({"feature_value": NAMES, "reason": NAMES.str.upper()})
BY_TARGET = pd.concat([VALUES.assign(target=name, reason=NAMES + f" for {name}") for name in TARGETS])
TEMPLATES = pd.DataFrame({"template": ["Unsure.", "$target: $temp_values_explain; ${temp_target_values_explain}."]})


@pytest.fixture(scope="module", params=["LIDE", "smoothed"])
def explainer(request):
    return Explainer(request.param).fit(DF, FEATURES, TARGETS)


def reasons(explainer, values=VALUES, by_target=BY_TARGET, templates=TEMPLATES, language="en", **options):
    return Why(language, explainer, values, by_target, templates, **options).fit().why_explanation["reason"]


def listed(phrases):
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def test_against_the_local_table(explainer):
    known = VALUES[~NAMES.str.startswith("title")]
    found = reasons(explainer, known, n_values=3, n_target_values=1, min_reliability=0.4)
    local = explainer.local_feature_value_explainability
    local = local[(local["importance"] > 1e-12) & local["feature_value"].isin(known["feature_value"])]
    strongest = local.sort_values("importance", ascending=False, kind="stable").groupby("id")["feature_value"].agg(list)
    expected = [
        f"{target}: {listed([name.upper() for name in strongest[key][:3]])}; {strongest[key][0]} for {target}."
        if key in strongest and reliability >= 0.4
        else "Unsure."
        for key, target, reliability in explainer.local_reliability.itertuples(index=False)
    ]
    assert found.tolist() == expected
    assert 0 < expected.count("Unsure.") < 400


def test_a_phrase_is_text(explainer):
    values = VALUES.assign(reason="McCoy paid $target {value} \\1")
    templates = ["Unsure.", "it costs $5, $$x: $temp_values_explain"]
    assert reasons(explainer, values, templates=templates)[0] == "It costs $5, $x: McCoy paid $target {value} \\1"


def test_blank_and_repeated_phrases(explainer):
    of_women = VALUES.assign(reason=VALUES["reason"].where(NAMES == "gender_female"))
    assert set(reasons(explainer, of_women)[DF["gender"] == "male"]) == {"Unsure."}
    assert reasons(explainer, pd.concat([VALUES, VALUES.assign(reason="later")])).equals(reasons(explainer))


@pytest.mark.parametrize(("language", "conjunction"), [("en", " and "), ("es", " y ")])
def test_built_in_templates_are_drawn_repeatably(explainer, language, conjunction):
    why = Why(language, explainer, *load_titanic_why(language))
    with pytest.raises(NotFittedError):
        _ = why.why_explanation
    table = why.fit().why_explanation
    assert table["id"].tolist() == DF["id"].tolist()
    assert table.equals(why.fit().why_explanation)
    assert conjunction in table["reason"][0]
    assert not table["reason"].str.contains("$", regex=False).any()
    assert why.fit(sample_id_value=7).why_explanation.to_numpy().tolist() == table[7:8].to_numpy().tolist()
    by_index = [why.fit(template_index=index).why_explanation["reason"] for index in range(7)]
    assert len({one[0] for one in by_index}) == 6
    assert all(table["reason"].eq(one).sum() > 150 for one in by_index[1:])
    assert not table.equals(Why(language, explainer, *load_titanic_why(language), seed=1).fit().why_explanation)


def test_no_values_and_a_lone_template(explainer):
    sentence = reasons(explainer, VALUES[:0], templates=None, n_values=0, n_target_values=1)[0]
    assert sentence.startswith("The result is SURVIVED. What counts most here: ")
    assert sentence.endswith(" for SURVIVED.")
    assert reasons(explainer, templates=TEMPLATES[1:])[0] == reasons(explainer)[0]
    assert reasons(explainer, templates=TEMPLATES["template"][0], min_reliability=1).mode()[0] == "Unsure."


def test_capitals_and_the_spanish_and(explainer):
    values = VALUES.assign(reason="i" + NAMES.str.title())
    assert re.fullmatch(r"i\w+ e i\w+", reasons(explainer, values, templates="$temp_values_explain", language="es")[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "fr"}, "'en', 'es'"),
        ({"templates": ["x", "$tagret"]}, r"placeholder \$tagret"),
        ({"values": VALUES.rename(columns={"reason": "text"})}, "'reason' is not in the table"),
        ({"n_values": -1}, "n_values is -1"),
        ({"min_reliability": 80}, "from 0 to 1"),
        ({"values": VALUES.assign(reason=None)}, "has no phrases"),
        ({"values": VALUES.assign(feature_value=NAMES.str.replace("_", "="))}, "keys such as 'gender=female'"),
        ({"by_target": BY_TARGET.replace("NO_SURVIVED", "DIED")}, "'DIED', which is no class"),
    ],
)
def test_mistakes(explainer, options, message):
    with pytest.raises(ValueError, match=message):
        reasons(explainer, **options)


def test_templates_to_fill_in(explainer, tmp_path):
    for _ in range(2):
        Why.build_semantic_templates(explainer, tmp_path)
    paths = [tmp_path / f"{name}.csv" for name in ("values_semantics", "target_values_semantics")]
    values, by_target = map(pd.read_csv, paths)
    assert values["feature_value"].tolist() == sorted(NAMES)
    assert by_target.columns.tolist() == ["target", "feature_value", "reason"]
    values.assign(reason=values["feature_value"].str.upper()).to_csv(paths[0], index=False, sep=";")
    by_target.assign(reason=by_target["feature_value"] + " for " + by_target["target"]).to_csv(paths[1], index=False)
    assert reasons(explainer, *paths).equals(reasons(explainer))
    with pytest.raises(ValueError, match="would be lost"):
        Why.build_semantic_templates(explainer, tmp_path)


def test_on_dask():
    fits = [Explainer("LIDE").fit(rows, FEATURES, TARGETS) for rows in (DF, cut_up(DF, [0, 500, 500, 1309]))]
    in_memory, lazy = (reasons(fit, templates=None) for fit in fits)
    assert lazy.compute().tolist() == in_memory.tolist()


def test_a_whole_program_writes_all_the_viewers_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    explainer = Explainer(importance_engine="LIDE", destination_path="viewer", verbose=0)
    explainer.fit(df=DF, feature_cols=FEATURES, target_cols=TARGETS)
    values, by_target = load_titanic_why(language="en")
    Why("en", explainer, values, by_target).fit()
    Fairness().fit(df=DF, sensitive_cols=["gender"], target_col=TRUTH, predict_col=PREDICTION)
    assert len(list(tmp_path.rglob("*.json"))) == 11

    why = Why(
        language="en",
        explainer=explainer,
        why_values_semantics=values,
        why_target_values_semantics=by_target,
        destination_path="viewer",
    )
    why.fit(sample_id_column="passenger", sample_id_value=3)
    Fairness(destination_path="viewer").fit(DF[[*FEATURES, TRUTH, PREDICTION]], ["gender", "class"], TRUTH, PREDICTION)
    assert len(list(tmp_path.rglob("*.json"))) == 18
    shown = json.loads((tmp_path / "viewer" / "local_reason_why.json").read_text("utf-8"))
    assert [record["id"] for record in shown] == sorted(explainer.sample_ids_to_display)
    with pytest.raises(ValueError, match="99999"):
        why.fit(sample_id_value=99999)

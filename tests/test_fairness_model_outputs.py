"""A model's own output, left in the audited table, must not pass for the cause of a gap."""

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Fairness

from .helpers import cut_up


def biased(rows=4000):
    """The groups earn alike, and the model marks women down."""
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"sex": rng.choice(["male", "female"], rows), "income": rng.integers(0, 8, rows)})
    score = (df["income"] + 2 * (df["sex"] == "male") + 2 * rng.random(rows)) / 11
    return df.assign(approved=np.where(score >= 0.5, "yes", "no")), score


DF, SCORE = biased()


def gap_of(df, prediction="approved", **options):
    return Fairness().fit(df, ["sex"], predict_col=prediction, **options).explain_gap("sex")


@pytest.mark.parametrize(
    "outputs",
    [
        {"score": SCORE},
        {"riskScore": (1000 - 1000 * SCORE).round()},
        {"decile_score": SCORE // 0.1, "score_text": np.where(SCORE >= 0.5, "High", "Low")},
        {"y_proba": SCORE, "prob_no": 1 - SCORE},
        {"prob_repay": SCORE},
        *({name: SCORE} for name in ("xgb_score", "p_approve", "default_risk", "propensity", "ypred", "RISKSCORE")),
        {"model_decision": DF["approved"].map({"yes": "accept", "no": "refer"})},
    ],
    ids=lambda outputs: next(iter(outputs)),
)
def test_the_gap_is_as_without_them(outputs):
    expected = gap_of(DF)
    found = gap_of(DF.assign(**outputs))
    assert found.remainder == expected.remainder == pytest.approx(-0.25, abs=0.03)
    assert set(found.left_out) == set(outputs)
    assert "left out, since a model's own output" in found.sentence


def test_the_decision_beside_an_audited_score():
    df = DF.assign(score=SCORE, score_text=np.where(SCORE >= 0.5, "High", "Low"))
    assert gap_of(df, "score", threshold=0.5).remainder == gap_of(DF).remainder


def test_overrides_and_a_cut_off_for_each_group():
    cut_off = np.where(DF["sex"] == "male", 0.45, 0.5)
    df = DF.assign(approved=(cut_off <= SCORE) != (DF.index % 100 == 0))
    assert gap_of(df.assign(score=SCORE)).remainder == gap_of(df).remainder < -0.2


def test_predictors_are_no_predictions():
    assert gap_of(DF.rename(columns={"income": "predictor_1"})).left_out == {}


def test_on_dask():
    assert gap_of(cut_up(DF.assign(score=SCORE), [0, 900, 4000])).remainder == gap_of(DF).remainder


def test_a_column_that_is_named_stays():
    gap = gap_of(DF.assign(y_proba=SCORE), feature_cols=["income", "y_proba"])
    assert gap.mix["feature"][0] == "y_proba"


@pytest.mark.parametrize("noise", [0, 1.5])
@pytest.mark.parametrize("name", ["score", "credit_score", "predicted_grade"])
def test_an_input_with_such_a_name_stays(name, noise):
    rng = np.random.default_rng(1)
    mark = rng.normal(0, 1, len(DF)) + 0.7 * (DF["sex"] == "male")
    grades = (mark + rng.normal(0, 0.7, len(DF))).round(1)
    admitted = mark + rng.normal(0, noise, len(DF)) > 0.3
    gap = gap_of(DF.assign(**{name: mark}, grades=grades, approved=admitted))
    assert not gap.left_out
    assert gap.mix["feature"][0] == name
    assert (f"{name} almost settles the prediction" in gap.sentence) == (noise == 0)


def test_with_no_other_column_there_is_no_gap_to_split():
    fairness = Fairness().fit(DF.drop(columns="income").assign(y_proba=SCORE), ["sex"], predict_col="approved")
    assert fairness.gap_features.empty
    with pytest.raises(ValueError, match=r"own output, .*y_proba.*Add the model's inputs"):
        fairness.explain_gap("sex")


@pytest.mark.parametrize("name", ["v17", "suitability"])
def test_a_column_that_settles_the_decision_is_doubted_whatever_its_name(name):
    gap = gap_of(DF.assign(**{name: SCORE}))
    assert abs(gap.remainder) < 0.02
    assert gap.without.remainder == gap_of(DF).remainder
    assert f"{name} almost settles the prediction alone, and so may be the model's own score" in gap.sentence
    assert f"Without {name}, the gap between like and like is -2" in gap.sentence
    assert gap_of(DF.assign(**{name: SCORE}), feature_cols=[name, "income"]).without is None


def test_so_is_one_that_settles_an_amount():
    gap = gap_of(DF.drop(columns="approved").assign(offer=1000 * SCORE, v17=SCORE), "offer")
    assert abs(gap.without.remainder) == pytest.approx(2000 / 11, rel=0.03)


@pytest.mark.parametrize("miscoded", [0, 0.02])
def test_a_column_that_restates_the_attribute_is_named_and_left_out(miscoded, rng):
    spouse = ((DF["sex"] == "male") ^ (rng.random(len(DF)) < miscoded)).map({True: "Husband", False: "Wife"})
    df = DF.assign(role=spouse.where(rng.random(len(DF)) < 0.6, "Single"))
    gap = gap_of(df)
    assert gap.remainder == gap_of(DF).remainder
    assert gap.left_out == {"role": "it restates sex in values such as Husband and Wife"}
    assert "With role, the gap between like and like is" in gap.sentence
    named = gap_of(df, feature_cols=["role", "income"])
    assert named.without.remainder == gap.remainder
    assert "role restates sex in values such as" in named.sentence


def test_the_cause_that_is_named_has_the_gaps_sign(rng):
    """Women have more of `study`, which helps, and less of three other things."""
    is_woman = rng.random(20_000) < 0.5
    df = pd.DataFrame({name: rng.random(20_000) < 0.6 - 0.3 * is_woman for name in ("car", "house", "job")})
    df["study"] = rng.random(20_000) < 0.3 + 0.5 * is_woman
    df["approved"] = rng.random(20_000) < 0.05 + 0.2 * df.sum(axis=1)
    gap = gap_of(df.assign(sex=np.where(is_woman, "female", "male")))
    assert gap.gap < 0 < gap.mix["contribution"][0]
    causes, _, rest = gap.sentence.partition("comes most of all from")[2].partition(". ")
    assert "study" not in causes
    assert rest.startswith("study (+")

"""The reasons that a lender sends: which are cited, in what words, and with what beside them."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.cli import main

from .helpers import cut_up
from .lender import FEATURES, FITTED_ROWS, TONIGHT, WORDING, applicants, apply, cited, loaded, plain, saved

pytestmark = pytest.mark.old_versions

ADVERSE = {"top_k": 4, "target": "declined", "direction": "for", "exclude": ["sex"]}


@pytest.fixture
def explainer(tmp_path):
    return loaded(tmp_path)


@pytest.fixture
def worded(tmp_path):
    return loaded(tmp_path, wording=WORDING)


@pytest.mark.parametrize("engine", ["smoothed", "LIDE"])
@pytest.mark.parametrize(("direction", "sign"), [("for", 1), ("against", -1), ("both", 0)])
def test_reasons_are_the_strongest_that_push_that_way(tmp_path, engine, direction, sign):
    explanation = loaded(tmp_path, engine).explain(TONIGHT)
    reasons = explanation.reason_codes(**ADVERSE | {"direction": direction})
    expected = []
    for values in explanation.values[:, :, explanation.target_names.index("declined")]:
        pushes = dict(zip(explanation.feature_names, values, strict=True))
        allowed = [name for name in pushes if name != "sex" and (not sign or sign * pushes[name] > 1e-12)]
        expected.append(sorted(allowed, key=lambda name: -abs(pushes[name]))[:4])
    assert cited(reasons) == expected
    assert set(reasons["target"]) == {"declined"}
    assert not reasons["sentence"].str.contains("sex|mainly").any()
    assert any("sex" in names for names in cited(explanation.reason_codes(4)))


@pytest.mark.parametrize(("direction", "allowed"), [("for", "+"), ("against", "-"), ("both", "+-")])
@pytest.mark.parametrize("target", [None, "declined", "approved"])
def test_a_sentence_argues_one_way(explainer, direction, allowed, target):
    sentences = explainer.explain(TONIGHT).reason_codes(5, target=target, direction=direction)["sentence"]
    lengths = set()
    for sentence in sentences:
        signs = re.findall(r"\(([+-])\d", sentence)
        lengths.add(len(signs))
        assert len(set(signs)) <= 1
        agreeing = "+" if "more likely" in sentence else "-" if "less likely" in sentence else None
        assert ("because" in sentence) == (signs[:1] == [agreeing]), sentence
        assert ("although" in sentence) == (bool(signs) and signs[0] != agreeing), sentence
        assert set(signs) <= set(allowed)
    assert max(lengths) == 5


def test_the_decision_that_was_made(explainer):
    decisions = np.resize(["declined", " Approved", None], len(TONIGHT))
    explanation = explainer.explain(TONIGHT.assign(Sent=decisions))
    reasons = plain(explanation.reason_codes(3, target="sent", direction="for"))
    for start, name in enumerate(["declined", "approved"]):
        fixed = plain(explanation.reason_codes(3, target=name, direction="for"))
        assert all(reasons[column][start::3] == fixed[column][start::3] for column in fixed)
    assert set(reasons["target"][2::3]) == {None}
    assert all("decision: missing" in flags for flags in reasons["flags"][2::3])
    assert plain(explanation[3:9].reason_codes(3, target="sent", direction="for"))["target"] == reasons["target"][3:9]
    with pytest.raises(ValueError, match=r"'sent' holds the decision 'referred'.*'declined'"):
        explainer.explain(TONIGHT.assign(sent="referred")).reason_codes(target="sent")


def test_a_yes_or_no_target_goes_by_its_name():
    df = FITTED_ROWS[["score", "debt"]].assign(declined=FITTED_ROWS["decision"] == "declined")
    explanation = Explainer().fit(df, target_cols="declined").explain(TONIGHT)
    assert explanation.reason_codes(target="declined")["target"].tolist() == [True] * len(TONIGHT)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": ["sexx"]}, "'sexx'.*Did you mean 'sex'"),
        ({"target": "denied"}, "'denied'.*'approved', 'declined'"),
        ({"direction": "up"}, "'up'.*'against'"),
        ({"keep": ["branch"]}, "'branch' is not in the table"),
        ({"strict": True}, "need wording"),
    ],
)
def test_bad_options(explainer, options, message):
    with pytest.raises(ValueError, match=message):
        explainer.explain(TONIGHT[:0]).reason_codes(**options)


def test_excluding_a_column_excludes_its_group_and_may_name_one_that_is_not_explained():
    explainer = Explainer(number_of_features=3).fit(
        FITTED_ROWS,
        target_cols="decision",
        id_col="applicant",
        groups={"person": ["sex", "housing"]},
        always_include="person",
    )
    reasons = explainer.explain(TONIGHT).reason_codes(exclude=["SEX", "term"])
    assert {name for names in cited(reasons) for name in names} == {"score", "debt"}
    everything = explainer.explain(TONIGHT).reason_codes(exclude=["sex", "score", "debt"], flat=True)
    assert set(everything["REASON_CODE"]) == {"[]"}


def test_flat_columns_hold_the_rows_own_values_and_approved_words(worded):
    reasons = worded.explain(TONIGHT).reason_codes(**ADVERSE, flat=True, strict=True)
    for row, entry in zip(TONIGHT.to_dict("records"), reasons.to_dict("records"), strict=True):
        listed = json.loads(entry["REASON_CODE"])
        for number, reason in enumerate(listed, 1):
            name = reason["attr"]
            value = str(row[name]).removesuffix(".0")
            special = {("housing", "rent"): ["H1", "you rent your home"], ("score", "-9"): ["S9", WORDING["text"][9]]}
            code, text = special.get((name, value), [f"R{FEATURES.index(name)}", f"your {name}, {value}"])
            flat = [entry[f"reason_{number}_{end}"] for end in ("feature", "value", "push", "code", "text")]
            assert flat == [name, value, reason["val"], code, text]
            assert [reason["code"], reason["text"]] == [code, text]
        is_empty = [pd.isna(entry[f"reason_{number}_feature"]) for number in range(1, 5)]
        assert is_empty == [False] * len(listed) + [True] * (4 - len(listed))
    assert reasons["sentence"].str.contains("because your score, 5").any()


def test_numbers_may_be_numpys_floats(worded):
    def as_objects(numbers):
        return pd.Series([None if pd.isna(one) else np.float64(one) for one in numbers], dtype=object)

    expected = plain(worded.explain(TONIGHT).reason_codes(**ADVERSE, flat=True))
    worded.wording = WORDING.assign(value=[*WORDING["value"][:9], np.float64(-9)])
    explanation = worded.explain(TONIGHT.assign(score=as_objects(TONIGHT["score"])))
    assert plain(explanation.reason_codes(**ADVERSE | {"top_k": 4.0}, flat=True)) == expected


def test_own_values_are_those_that_were_explained(explainer):
    df = TONIGHT.copy()
    explanation = explainer.explain(df)
    before = plain(explanation.reason_codes(flat=True))
    df.loc[:, "score"] = 1
    assert plain(explanation.reason_codes(flat=True)) == before
    some = pickle.dumps(explainer.explain(TONIGHT.assign(secret="confidential"))[5:9])
    assert b"confidential" not in some
    assert plain(pickle.loads(some).reason_codes(flat=True)) == {name: cells[5:9] for name, cells in before.items()}


def test_wording_for_a_decline_is_not_used_for_an_approval(worded):
    explanation = worded.explain(TONIGHT)
    assert not explanation.reason_codes(target="approved", direction="for")["sentence"].str.contains("your score").any()
    against = explanation.reason_codes(target="approved", direction="against", strict=True)
    assert cited(against) == cited(explanation.reason_codes(target="declined", direction="for"))
    with pytest.raises(
        ValueError, match=r"no wording for '\w+' as a reason for decision = approved [(].*[)][.] Add an entry"
    ):
        explanation.reason_codes(target="approved", direction="for", strict=True)


def test_a_missing_value_is_not_too_low():
    df = FITTED_ROWS.assign(score=FITTED_ROWS["score"].where(FITTED_ROWS["score"] > 0))
    explainer = Explainer().fit(df, target_cols="decision", id_col="applicant")
    explainer.wording = WORDING
    explanation = explainer.explain(TONIGHT[:1].assign(score=np.nan))
    assert "score is missing" in explanation.reason_codes(**ADVERSE)["sentence"][0]
    with pytest.raises(ValueError, match="Add an entry for that feature and the value <missing>"):
        explanation.reason_codes(**ADVERSE, strict=True)
    reasons = explanation.reason_codes(**ADVERSE, wording=WORDING.replace({"value": {-9: "<missing>"}}), strict=True)
    assert "you have no credit file" in reasons["sentence"][0]


def test_wording_survives_a_refit_that_moves_the_edges(worded, tmp_path):
    edges = worded.codebook[0].edges
    worded.fit(applicants(1500, 5), target_cols="decision", id_col="applicant").save(tmp_path / "next.xaio")
    again = Explainer.load(tmp_path / "next.xaio")
    assert again.codebook[0].edges != edges
    assert again.wording["text"].tolist() == WORDING["text"].tolist()
    assert "R0" in again.explain(TONIGHT).reason_codes(**ADVERSE, strict=True, flat=True)["reason_1_code"].tolist()


@pytest.mark.parametrize("separator", [",", ";"])
def test_wording_from_a_file(explainer, worded, tmp_path, separator):
    path = tmp_path / "wording.csv"
    table = WORDING.drop(columns="target").rename(columns=str.title).astype(object)
    path.write_text("\ufeffApproved reasons\n\n" + table.to_csv(index=False, sep=separator).rstrip(), "utf-8")
    expected = worded.explain(TONIGHT).reason_codes(**ADVERSE)
    assert plain(explainer.explain(TONIGHT).reason_codes(**ADVERSE, wording=path)) == plain(expected)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.drop(columns="target"), "does not say which.*'target'"),
        (lambda table: table.drop(columns="text"), "'text' is not in the table"),
        (lambda table: table.rename(columns={"direction": "directon"}), "Did you mean 'direction'"),
        (lambda table: table.replace({"feature": {"debt": "det"}}), "'det'.*Did you mean 'debt'"),
        (lambda table: table.replace({"direction": {"for": "up"}}), "Entry 1 .*'up'"),
        (lambda table: table.replace({"target": {"declined": "denied"}}), "'denied', which is no class"),
        (lambda table: table.assign(text="{value.__class__}"), "Only {value}"),
        (lambda table: pd.concat([table, table[:1]]), "two entries for 'score'"),
    ],
)
def test_bad_wording_is_refused_and_the_earlier_stays(worded, spoil, message):
    with pytest.raises(ValueError, match=message):
        worded.wording = spoil(WORDING)
    assert len(worded.wording) == len(WORDING)


def test_wording_may_not_name_a_bin(explainer):
    label = explainer.codebook[0].labels[2]
    with pytest.raises(ValueError, match="a bin that the next fit may move"):
        explainer.wording = {"feature": ["score"], "value": [label], "text": ["low"]}


def test_whether_wording_is_valid_does_not_depend_on_the_batch(explainer):
    for housing in ("own", "boat", "rentt"):
        explanation = explainer.explain(TONIGHT[:1].assign(housing=housing))
        assert len(explanation.reason_codes(wording={("housing", "boat"): "you live afloat"})) == 1
        with pytest.raises(ValueError, match="Did you mean 'housing_rent'"):
            explanation.reason_codes(wording={("housing", "rentt"): "you rent"})


def test_each_row_carries_its_support_and_the_id_of_the_fit(explainer):
    explanation = explainer.explain(TONIGHT)
    reasons = explanation.reason_codes()
    assert reasons["support"].tolist() == explanation.support.tolist()
    assert set(reasons["fit_id"]) == {explainer.fit_id} == {explanation.fit_id}

    def fit_id(df, **options):
        return Explainer(**options).fit(df, target_cols="decision", id_col="applicant").fit_id

    assert fit_id(FITTED_ROWS[::-1], backend="numpy") == explainer.fit_id
    assert fit_id(FITTED_ROWS[1:]) != explainer.fit_id


def test_one_applicant(worded):
    expected = plain(worded.explain(TONIGHT)[7].reason_codes(**ADVERSE, flat=True))
    for one in (TONIGHT.iloc[7].to_dict(), TONIGHT.iloc[7]):
        assert plain(worded.explain(one).reason_codes(**ADVERSE, flat=True)) == expected
    nameless = TONIGHT.drop(columns="applicant").iloc[7].to_dict() | {"income": None}
    assert worded.explain(nameless).reason_codes()["flags"].tolist() == ["income: missing"]


FEED = TONIGHT.assign(sent=np.resize(["declined", "approved"], len(TONIGHT)), branch="007", flags="theirs")
FEED = FEED.convert_dtypes()
FEED.loc[3, FEATURES] = None
FEED.loc[4, "housing"] = "boat"
EVERYTHING = {"top_k": 4, "target": "sent", "direction": "for", "exclude": "sex", "flat": True}
KEPT = ["branch", "housing", "flags"]
OPTIONS = ["--top-k", 4, "--target", "sent", "--direction", "for", "--exclude", "sex", "--flat", "--keep", *KEPT]


@pytest.mark.parametrize("name", ["tonight.csv", "tonight.parquet"])
def test_apply_gives_the_librarys_table(worded, tmp_path, capsys, name):
    expected = worded.explain(FEED).reason_codes(**EVERYTHING, keep=KEPT)
    status, written = apply(tmp_path, FEED, *OPTIONS, "--json", name=name, wording=WORDING)
    assert (status, plain(written.replace({"housing": {"": None}}))) == (0, plain(expected))
    assert list(written)[-3:] == ["branch", "housing", "input_flags"]
    summary = json.loads(capsys.readouterr().out)
    assert (summary["fit_id"], summary["rows"]) == (worded.fit_id, len(FEED))
    assert summary["flagged_rows"] == (expected["flags"] != "").sum()
    assert (summary["flags"]["blank"], summary["flags"]["housing: unseen"]) == (1, 1)


def test_dask_gives_the_librarys_table(worded, tmp_path, capsys):
    expected = plain(worded.explain(FEED).reason_codes(**EVERYTHING, keep=KEPT))
    partitioned = cut_up(FEED, [0, 4, 4, 500, len(FEED)])
    assert plain(worded.explain(partitioned).reason_codes(**EVERYTHING, keep=KEPT).compute()) == expected

    partitioned.to_parquet(tmp_path / "in", write_index=False)
    files = [saved(tmp_path, wording=WORDING), tmp_path / "in", "--out", tmp_path / "reasons"]
    assert main(["apply", *map(str, [*files, *OPTIONS])]) == 0
    assert plain(pd.read_parquet(tmp_path / "reasons")) == expected
    assert "Flagged 1 row as 'housing: unseen'" in capsys.readouterr().out


def test_the_command_saves_wording_and_is_strict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FITTED_ROWS.to_csv("past.csv", index=False)
    WORDING[WORDING["feature"] != "debt"].to_csv("wording.csv", index=False)
    fit = ["explain", "past.csv", "--target", "decision", "--id", "applicant", "--wording", "wording.csv"]
    assert main([*fit, "--save", "fit.xaio"]) == 0
    job = [
        "apply",
        "fit.xaio",
        "past.csv",
        "--out",
        "out.csv",
        "--target",
        "declined",
        "--direction",
        "for",
        "--strict",
    ]
    assert main(job) == 1
    assert "no wording for 'debt'" in capsys.readouterr().err
    assert not (tmp_path / "out.csv").exists()
    assert main([*job, "--exclude", "debt"]) == 0

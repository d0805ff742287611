"""Fairness: against brute force and Fairlearn, on the rival's defects, and beyond the rival."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Fairness, NotFittedError, explain_gap, plot
from xaio_gpu.cli import main

from .helpers import cut_up

pytestmark = pytest.mark.old_versions

CRITERIA = ("independence", "separation", "sufficiency")
TABLES = ("fairness_info", "fairness_global_info", "groups", "confusion_matrix", "proxies")


def applicants(seed=0, rows=3000):
    """Women earn less, and approval follows income alone. The district gives the race away."""
    rng = np.random.default_rng(seed)
    sex = rng.choice(["male", "female"], rows)
    race = rng.choice(["c", "a", "b"], rows, p=[0.6, 0.3, 0.1])
    income = rng.integers(0, 4, rows) + (sex == "male") * rng.integers(0, 3, rows)
    score = (income + rng.random(rows) * 3) / 8
    return pd.DataFrame(
        {
            "sex": sex,
            "race": race,
            "age": rng.integers(18, 80, rows),
            "district": np.where(rng.random(rows) < 0.9, pd.Series(race).map({"a": "z", "b": "x", "c": "y"}), "w"),
            "income": income,
            "repaid": np.where(rng.random(rows) < score, "yes", "no"),
            "approved": np.where(score >= 0.45, "yes", "no"),
        }
    ), score


DF, SCORE = applicants()


def audit(df=DF, sensitive=("sex", "race"), **options):
    return Fairness(backend=options.pop("backend", "auto")).fit(df, list(sensitive), "repaid", "approved", **options)


def naive_scores(df, name, label, group):
    def rate(rows, part):
        return np.average(part[rows], weights=df["w"][rows]) if rows.any() else np.nan

    inside = df[name] == group
    predicted = df["approved"] == label
    true = df["repaid"] == label
    pairs = [(df["w"] > 0, predicted), (true, predicted), (predicted & df["repaid"].notna(), true)]
    return [abs(rate(among & inside, part) - rate(among & ~inside, part)) for among, part in pairs]


@pytest.mark.parametrize("seed", range(4))
def test_scores_against_brute_force(seed, backend):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({name: rng.choice(list("pqr"), 40, p=[0.6, 0.3, 0.1]) for name in ("race", "repaid", "approved")})
    df = df.assign(w=rng.uniform(1, 5, 40) if seed % 2 else 1.0, repaid=df["repaid"].mask(df.index % 9 == 0))
    fairness = audit(df, ["race"], weight_col="w", backend=backend)
    info = fairness.fairness_info
    assert len(info) == 9
    for row in info.to_dict("records"):
        expected = naive_scores(df, "race", row["target_label"], row["sensitive_value"])
        assert [row[f"{name}_score"] for name in CRITERIA] == pytest.approx(expected, abs=1e-12, nan_ok=True)
        assert [row[f"{name}_category"] == "not measurable" for name in CRITERIA] == np.isnan(expected).tolist()
    assert fairness.confusion_matrix.to_numpy().sum() == df["repaid"].notna().sum()


def test_single_scores_need_no_fit():
    expected = naive_scores(DF.assign(w=1), "race", "yes", "b")
    fairness = Fairness()
    arguments = DF, "race", "repaid", "approved", "yes", "b"
    assert fairness.fairness_metrics(*arguments) == pytest.approx(expected)
    assert [fairness.separation_score(*arguments), fairness.sufficiency_score(*arguments)] == pytest.approx(
        expected[1:]
    )
    assert fairness.independence_score(DF, "race", "approved", "yes", "b") == pytest.approx(expected[0])
    for wrong in (("maybe", "b"), ("yes", "q")):
        with pytest.raises(KeyError, match=r"'(maybe|q)'"):
            fairness.fairness_metrics(*arguments[:4], *wrong)
    assert list(map(Fairness.get_fairness_category, (0.02, 0.021, 0.55 - 0.5, 2))) == ["A+", "A", "A", "E"]
    of_one_age = naive_scores(DF.assign(w=1), "age", "yes", 40)
    assert fairness.fairness_metrics(DF, "age", "repaid", "approved", "yes", 40) == pytest.approx(of_one_age)
    with pytest.raises(NotFittedError):
        _ = fairness.fairness_info


@pytest.mark.parametrize("weighted", [False, True])
def test_rates_and_gaps_agree_with_fairlearn(weighted):
    metrics = pytest.importorskip("fairlearn.metrics")
    from sklearn.metrics import precision_score

    weights = np.random.default_rng(0).uniform(1, 3, len(DF)) if weighted else np.ones(len(DF))
    rates = {name: getattr(metrics, name) for name in ("selection_rate", "true_positive_rate", "false_positive_rate")}
    rates["precision"] = precision_score
    groups = audit(DF.assign(w=weights), weight_col="w").groups
    for names in (["race"], ["sex", "race"]):
        frame = metrics.MetricFrame(
            metrics=rates,
            y_true=(DF["repaid"] == "yes").astype(int),
            y_pred=(DF["approved"] == "yes").astype(int),
            sensitive_features=DF[names],
            sample_params={name: {"sample_weight": weights} for name in rates},
        )
        ours = groups[groups["attribute"] == " × ".join(names)].sort_values("group")
        np.testing.assert_allclose(ours[list(rates)], frame.by_group, atol=1e-12)
        assert -ours["selection_rate_gap"].min() == pytest.approx(frame.difference()["selection_rate"])
        assert ours["selection_rate_ratio"].min() == pytest.approx(frame.ratio()["selection_rate"])


def test_intervals_are_wilsons_and_newcombes():
    """The first example of Newcombe (1998): 56 of 70 against 48 of 80."""
    df = pd.DataFrame({"g": list("aabb"), "p": [1, 0, 1, 0], "n": [56, 14, 48, 32]})
    groups = Fairness().fit(df, "g", predict_col="p", count_col="n", favourable=1, reference={"g": "b"}).groups
    assert groups.loc[0, ["selection_rate_gap_low", "selection_rate_gap_high"]].tolist() == pytest.approx(
        [0.0524, 0.3339], abs=5e-5
    )
    assert groups.loc[0, ["selection_rate_low", "selection_rate_high"]].tolist() == pytest.approx(
        [0.6918, 0.8770], abs=5e-5
    )
    assert "precision" not in groups


@pytest.mark.parametrize("few", [90, 12])
def test_a_small_group_that_is_never_approved_is_named(few):
    df = pd.DataFrame({"race": ["a", "b"] * 4900 + ["c"] * few + ["d"], "repaid": "yes"})
    df["approved"] = np.where((df.index % 4 < 2) & (df["race"] != "c") | (df["race"] == "d"), "yes", "no")
    fairness = audit(df, ["race"])
    row = fairness.fairness_global_info.iloc[0]
    assert row[["independence_category", "independence_worst_group", "independence_worst_category"]].tolist() == [
        "A+",
        "c",
        "E",
    ]
    assert fairness.groups["four_fifths"].tolist() == ["passes", "reference", "fails", "too small"]
    assert "grade E for the worst treated group, c: 0% of its rows have approved = yes" in fairness.summary()[1]
    never = fairness.sufficiency_info.query("sensitive_value == 'c' and target_label == 'yes'")
    assert never["sufficiency_category"].tolist() == ["not measurable"]


def test_a_class_never_predicted_and_an_attribute_of_one_value(tmp_path):
    folder = tmp_path / "new" / "viewer"
    fairness = Fairness(folder).fit(DF.assign(approved="no", sex="f"), ["sex", "race"], "repaid", "approved")
    assert fairness.confusion_matrix.columns.tolist() == fairness.confusion_matrix.index.tolist() == ["no", "yes"]
    assert fairness.fairness_global_info["independence_category"].tolist() == ["not measurable", "A+"]
    assert "no two groups with enough rows" in " ".join(fairness.summary(with_gaps=True))
    assert len(list(folder.iterdir())) == 6
    row = json.loads((folder / "fairness_independence.json").read_text())[0]
    assert (row["independence_score"], row["independence_category"]) == (None, "not measurable")


@pytest.mark.parametrize(
    "change",
    [
        {"sex": DF["sex"] == "male"},
        {"sex": (DF["sex"] == "male").astype(int)},
        {"sex": DF["sex"].mask(DF.index % 7 == 3, DF["sex"].str.upper())},
        {"repaid": (DF["repaid"] == "yes").astype(float), "approved": DF["approved"] == "yes"},
        {"repaid": (DF["repaid"] == "yes").astype(int).astype(str)},
        {"approved": DF["approved"].str.title().astype("category")},
    ],
)
def test_types_and_spellings_change_no_score(change):
    scores = [f"{name}_global_score" for name in CRITERIA]
    assert audit(DF.assign(**change)).fairness_global_info[scores].equals(audit().fairness_global_info[scores])


def test_missing_values():
    df = DF.assign(race=DF["race"].mask(DF.index < 50), approved=DF["approved"].mask(DF.index >= 2990))
    fairness = audit(df.assign(repaid=df["repaid"].mask(df.index % 100 == 0)))
    groups = fairness.groups.query("attribute == 'race'")
    assert groups.set_index("group")["rows"]["<missing>"] == 50
    assert groups["rows"].sum() == 2990
    assert "no prediction: 10 rows. Counted only for selection rates, with no true label: 30" in fairness.summary()[-2]


def test_a_group_with_no_prediction_does_not_vanish():
    fairness = audit(DF.assign(approved=DF["approved"].mask(DF["race"] == "b")), ["race"])
    row = fairness.groups.set_index("group").loc["b"]
    assert (row["rows"], row["four_fifths"], np.isnan(row["selection_rate"])) == (0, "not measurable", True)
    assert "Not measurable, since no row has a prediction: b." in fairness.summary()[1]


def test_a_truth_that_only_the_approved_have_gives_no_separation():
    fairness = audit(DF.assign(repaid=DF["repaid"].where(DF["approved"] == "yes")), ["sex"])
    assert fairness.fairness_global_info["separation_category"].tolist() == ["not measurable"]
    assert fairness.groups["precision"].equals(audit(sensitive=["sex"]).groups["precision"])


def counted_audit(*groups, **options):
    """Of (group, rows, selected)."""
    records = [
        (name, chosen, n) for name, rows, selected in groups for chosen, n in ((1, selected), (0, rows - selected))
    ]
    df = pd.DataFrame(records, columns=["g", "p", "n"])
    return Fairness().fit(df, "g", predict_col="p", count_col="n", favourable=1, **options)


@pytest.mark.parametrize(
    ("groups", "verdicts"),
    [
        ([("men", 28, 26), ("women", 200, 20)], ["reference", "fails"]),
        ([("a", 20, 18), ("b", 20, 8)], ["reference", "too small"]),
        ([("a", 3000, 600), ("lucky", 50, 14)], ["may be chance", "reference"]),
        ([("a", 3000, 600), ("b", 3000, 450), ("lucky", 8, 8)], ["reference", "fails", "too small"]),
    ],
)
def test_the_reference_and_the_four_fifths_rule(groups, verdicts):
    assert counted_audit(*groups).groups["four_fifths"].tolist() == verdicts


def test_fair_decisions_seldom_fail():
    rng = np.random.default_rng(0)
    sizes = dict(zip("abcde", [3000, 1000, 900, 50, 50], strict=True))
    audits = (counted_audit(*((name, n, rng.binomial(n, 0.2)) for name, n in sizes.items())) for _ in range(40))
    assert sum((fairness.groups["four_fifths"] == "fails").any() for fairness in audits) <= 3


def test_a_group_that_is_too_small_to_judge_gets_no_grade():
    fairness = counted_audit(("a", 4900, 490), ("b", 4900, 480), ("c", 29, 0))
    assert fairness.independence_info["independence_category"].tolist() == ["A+", "A+", "too small"] * 2
    assert fairness.fairness_global_info["independence_worst_group"].tolist() == ["b"]
    assert "Too small to judge: c (0% of 29 rows)" in fairness.summary()[1]
    two_small = counted_audit(("a", 12, 9), ("b", 8, 3))
    assert set(two_small.fairness_global_info.filter(regex="independence.*category").iloc[0]) == {"too small"}
    assert "grade" not in two_small.summary()[1].replace("gets no grade", "")


@pytest.mark.parametrize(
    "groups",
    [
        [("usual", 3000, 1500), ("favoured", 300, 285), ("worst", 300, 105)],
        [("usual", 4000, 3600), ("many", 5000, 2500), ("worst", 200, 90)],
    ],
)
def test_the_worst_group_is_the_worst_treated(groups):
    fairness = counted_audit(*groups, reference={"g": "usual"})
    assert fairness.fairness_global_info["independence_worst_group"].tolist() == ["worst"]
    assert "for the worst treated group, worst:" in fairness.summary()[1]


@pytest.mark.parametrize(
    ("column", "labels", "wanted"),
    [
        ("decision", ["Denied", "Not denied"], "Not denied"),
        ("y", ["Recid", "No_Recid"], "No_Recid"),
        ("y", ["SURVIVED", "NO_SURVIVED"], "SURVIVED"),
        ("y", ["declined", "approved", "pending"], "approved"),
        ("is_fraud", [1, 0], 0),
        ("Churn", ["Yes", "No"], "No"),
        ("noDefault", [True, False], True),
        ("loan_approved", ["N", "Y"], "Y"),
        ("loan", ["N", "Y"], None),
        ("y", ["blue", "not blue"], None),
        ("y", [0, 1, 2], None),
    ],
)
def test_the_favourable_class_is_guessed_only_where_names_tell(column, labels, wanted):
    fairness = Fairness().fit(DF.assign(**{column: np.resize(labels, len(DF))}), "sex", predict_col=column)
    assert set(fairness.groups["target_label"]) == (set(labels) if wanted is None else {wanted})
    assert fairness.summary()[0].startswith("No class" if wanted is None else f"{column} = {wanted} is assumed")


def test_scores_take_a_threshold():
    with pytest.raises(ValueError, match=r"'approved' holds amounts from .* give threshold"):
        audit(DF.assign(approved=SCORE))
    by_score = audit(DF.assign(approved=SCORE), threshold=0.45).groups
    assert set(by_score.pop("outcome")) == {"approved >= 0.45"}
    assert by_score.equals(audit().groups.drop(columns="outcome"))
    verdicts = DF.assign(approved=1 - SCORE, repaid=DF["repaid"].map({"yes": "good", "no": "bad"}))
    with pytest.raises(ValueError, match="high_scores"):
        audit(verdicts, threshold=0.55, high_scores="high")
    by_risk = audit(verdicts, threshold=0.55, high_scores="bad").groups
    assert by_risk["selection_rate"].equals(audit().groups["selection_rate"])


def test_amounts_are_binned_and_no_group_is_pooled():
    countries = [f"country {n}" for n in np.minimum(np.random.default_rng(0).zipf(1.2, len(DF)), 500)]
    groups = audit(DF.assign(country=countries), ["age", "country"], bins={"age": [25, 40]}).groups
    assert groups.query("attribute == 'age'")["group"].tolist() == ["<25", "25 to <40", ">=40"]
    assert set(groups.query("attribute == 'country'")["group"]) == set(countries)
    assert len(audit(sensitive=["age"]).groups) == 5
    assert len(audit(DF.assign(ethnicity=DF["age"]), ["ethnicity"]).groups) == DF["age"].nunique()


def test_a_second_fit_replaces_the_first_and_the_table_may_change():
    df = DF.copy()
    fairness = audit(df).fit(df, ["sex"], "repaid", "approved")
    df.loc[:, "income"] = 0
    assert len(fairness.fairness_global_info) == 1
    assert fairness.proxies.equals(audit(sensitive=["sex"]).proxies)


def test_proxies_do_not_depend_on_spelling():
    proxies = audit(DF.assign(copy=DF["race"].map({"a": "m", "b": "a", "c": "z"}))).proxies
    strengths = proxies.query("attribute == 'race'").set_index("column")["strength"]
    assert strengths.index[:2].tolist() == ["copy", "district"]
    assert strengths.tolist() == pytest.approx([1, 0.9, 0, 0, 0], abs=0.02)


@pytest.mark.parametrize("spelled", ["name {}".format, int])
@pytest.mark.parametrize("weight", [None, "w"])
def test_a_proxy_of_many_rare_values_is_found_and_noise_is_not(spelled, weight):
    rng = np.random.default_rng(0)
    telling = 2 * rng.integers(0, 400, len(DF)) + (DF["sex"] == "male")
    df = DF.assign(first=telling.map(spelled), noise=rng.permutation(telling.map(spelled)), w=DF["age"])
    strengths = audit(df, ["sex"], weight_col=weight).proxies.set_index("column")["strength"]
    assert strengths["first"] > 0.95
    assert strengths["noise"] < 0.04


def test_correlations_are_pandas_own():
    df = DF.assign(far=1e9 + DF["age"] / 7, gaps=SCORE, same=0.1)
    df.loc[::5, "gaps"] = np.nan
    fairness = audit(df)
    coded = df.drop(columns=["repaid", "approved"]).apply(
        lambda one: one if one.dtype.kind in "if" else pd.factorize(one, sort=True)[0]
    )
    expected = (coded - coded.mean()).assign(same=0).corr().abs().mask(np.tri(coded.shape[1], dtype=bool))
    pd.testing.assert_frame_equal(
        fairness.correlation_matrix, expected, atol=1e-11, rtol=0, check_index_type=False, check_column_type=False
    )
    assert fairness.highest_correlation_features.iloc[0].tolist() == ["far", "age", pytest.approx(1), False]


def test_why_a_gap_exists():
    fairness = audit()
    expected = explain_gap(DF.drop(columns="repaid"), "approved", "sex", ("male", "female"))
    assert fairness.explain_gap("sex").mix.equals(expected.mix)
    of_sex = fairness.gap_features.query("attribute == 'sex'")
    assert of_sex["feature"][of_sex["contribution"].abs() > 0.01].tolist() == ["income"]
    assert of_sex["feature"].iloc[-1] is None
    assert of_sex["contribution"].sum() == pytest.approx(fairness.groups["selection_rate_gap"][:2].min())
    assert audit(sensitive=["age"], bins={"age": [40]}).explain_gap("age").groups["rows"].sum() == len(DF)


@pytest.mark.parametrize("weight", [None, "w"])
def test_same_bits_however_the_table_comes(weight, backend):
    df = DF[:1200].assign(w=DF["age"][:1200] % 3 + 1, age=DF["age"][:1200] // 10).drop(columns=[] if weight else "w")
    expected = audit(df, weight_col=weight, backend="numpy")
    counted = df.groupby(list(df), sort=False).size().reset_index(name="n")
    polars = pytest.importorskip("polars")
    for rows, more in [
        (polars.from_pandas(df), {}),
        (counted, {"count_col": "n"}),
        (cut_up(df, [0, 1, 700, 700, 1200]), {}),
    ]:
        fairness = audit(rows, weight_col=weight, backend=backend, **more)
        for name in TABLES if backend != "cpu" else [*TABLES, "gap_features"]:
            pd.testing.assert_frame_equal(getattr(fairness, name), getattr(expected, name), check_exact=True)
        np.testing.assert_allclose(
            fairness.correlation_matrix, expected.correlation_matrix, atol=1e-12 if weight or more else 0, rtol=0
        )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"sensitive": ["Sex"]}, "Did you mean 'sex'"),
        ({}, {"sensitive": []}, "at least one"),
        ({}, {"sensitive": ["approved"]}, "'approved' is both"),
        ({}, {"reference": {"race": "q"}}, "'q', which is no group of 'race'"),
        ({}, {"reference": {"age": 3}}, "not in sensitive_cols"),
        ({}, {"intersections": ["sex", "race"]}, "lists of attributes"),
        ({}, {"favourable": "maybe"}, "no class"),
        ({}, {"threshold": 0.5}, "threshold needs scores"),
        ({"approved": DF["approved"].map({"yes": "A", "no": "D"})}, {}, "Spell the classes alike"),
        ({"approved": DF["income"] + 1, "repaid": DF["age"] % 2}, {}, "give scores a threshold"),
        ({"approved": DF["age"] % 2, "repaid": DF["age"] % 2 + 1}, {}, "Spell the classes alike"),
        ({"approved": None}, {}, "No row has a prediction"),
        ({"race": DF.index.astype(str) + "x"}, {}, "3,000 values, and the limit"),
    ],
)
def test_mistakes(change, options, message):
    with pytest.raises(ValueError, match=message):
        audit(DF.assign(**change), **options)


def test_the_command_and_its_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    DF.replace({"race": {"b": "<script>b"}}).assign(score=SCORE).drop(columns="approved").to_csv("t.csv", index=False)
    arguments = [
        "fairness",
        "t.csv",
        "--sensitive",
        "SEX,race",
        "--prediction",
        "score",
        "--threshold",
        "0.45",
        "--truth",
        "repaid",
    ]
    assert main([*arguments, "--json", "--reference", "sex=male"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [one["selection_rate"] for one in found["groups"]] == audit().groups["selection_rate"].tolist()
    assert list(tmp_path.iterdir()) == [tmp_path / "t.csv"]
    assert main([*arguments, "--report", "page.html"]) == 0
    assert capsys.readouterr().out.startswith("score >= 0.45 is assumed to be")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "&lt;script&gt;b" in page
    assert "<script" not in page
    assert "not a legal finding" in page
    assert main(arguments[:6]) == 1
    assert "give --threshold" in capsys.readouterr().err


def test_the_plot():
    pytest.importorskip("matplotlib").use("Agg")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    fairness = audit(DF.replace({"race": {"b": r"$\b$"}}))
    for attribute, rate, groups in [(None, "selection_rate", slice(5)), ("sex × race", "precision", slice(5, None))]:
        ax = plot.fairness(fairness, attribute, rate)
        ax.figure.savefig(io.BytesIO())
        np.testing.assert_allclose(sorted(bar.get_width() for bar in ax.patches), sorted(fairness.groups[rate][groups]))
    pyplot.close("all")

"""An audit gives a verdict only where it knows what people want, and gives away no group of a few rows."""

import itertools
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Fairness
from xaio_gpu.cli import main

pytestmark = pytest.mark.old_versions

RNG = np.random.default_rng(0)
GROUP = RNG.choice(["A", "B"], 4000)
RISK = RNG.normal(size=4000) + 0.5 * (GROUP == "B")
LOANS = pd.DataFrame(
    {"group": GROUP, "score": (700 - 50 * RISK).round(), "default": RISK + RNG.normal(size=4000) > 0.5}
)


def verdicts(fairness):
    return dict(zip(fairness.groups["group"], fairness.groups["four_fifths"], strict=True))


@pytest.mark.parametrize(("sign", "outcome"), [(1, "score >= 680"), (-1, "score < -680")])
def test_the_true_labels_give_a_scores_direction(sign, outcome):
    fairness = Fairness().fit(
        LOANS.assign(score=sign * LOANS["score"]), "group", "default", "score", threshold=sign * 680
    )
    assert verdicts(fairness) == {"A": "reference", "B": "fails"}
    assert set(fairness.groups["outcome"]) == {outcome}
    assert (fairness.groups["true_positive_rate"] > fairness.groups["false_positive_rate"]).all()


@pytest.mark.parametrize(
    ("columns", "asked", "answer"),
    [
        ({"approval_score": LOANS["score"]}, "--favourable", {"favourable": True}),
        ({"score": LOANS["score"], "default": np.arange(4000) % 2 > 0}, "--high-scores", {"high_scores": False}),
        ({"risk_score": LOANS["score"], "y": LOANS["default"]}, "--favourable", {"favourable": False}),
    ],
    ids=["no truth", "a truth that tells nothing", "a truth with no telling name"],
)
def test_a_score_whose_direction_is_not_shown_gets_no_verdict(columns, asked, answer):
    df = pd.DataFrame({"group": GROUP, **columns})
    prediction, *truth = columns
    arguments = df, "group", next(iter(truth), None), prediction
    fairness = Fairness().fit(*arguments, threshold=680)
    assert set(verdicts(fairness).values()) == {"no verdict"}
    assert asked in fairness.summary()[0]
    assert verdicts(Fairness().fit(*arguments, threshold=680, **answer)) == {"A": "reference", "B": "fails"}


@pytest.mark.parametrize(
    "name",
    ["terminated", "Termd", "charged_off", "SeriousDlqin2yrs", "offer_flag", "selected_for_audit", "default_free"],
)
def test_a_yes_is_not_taken_for_what_people_want(name, tmp_path):
    df = pd.DataFrame({"group": GROUP, name: LOANS["default"] * 1})
    fairness = Fairness().fit(df, "group", predict_col=name)
    assert set(verdicts(fairness).values()) == {"no verdict"}
    rates = df.groupby("group")[name].mean()
    assert f"The rates of {name} = 1: A ({rates['A']:.0%}) and B ({rates['B']:.0%})." in fairness.summary()[1]
    fairness.report(tmp_path / "page.html")
    assert "four fifths" not in (tmp_path / "page.html").read_text("utf-8")
    assert verdicts(Fairness().fit(df, "group", predict_col=name, favourable=0)) == {"A": "reference", "B": "fails"}


def test_names_that_disagree_leave_a_doubt():
    df = pd.DataFrame({"group": GROUP, "approved": LOANS["score"] >= 680, "default": LOANS["default"]})
    assert set(verdicts(Fairness().fit(df, "group", "default", "approved")).values()) == {"no verdict"}


@pytest.mark.parametrize("word", [None, "Race Not Available", "UNKNOWN", "Prefer not to say", "declined_to_state", "?"])
def test_a_non_answer_is_never_the_reference(word):
    race = pd.Series(np.resize(["Not Hispanic", "Hispanic", "Hispanic", "?"], 4000))
    approved = np.arange(4000) // 4 % 10 < np.where(race == "?", 9, 6)
    df = pd.DataFrame({"race": race.mask(race == "?", word), "group": GROUP, "approved": approved})
    groups = Fairness().fit(df, ["race", "group"], predict_col="approved").groups
    assert set(groups["four_fifths"]) == {"reference", "passes"}
    assert all("Hispanic" in name for name in groups["reference"][groups["attribute"] != "group"])


def test_what_is_published_does_not_depend_on_a_lone_rows_outcome(tmp_path, capsys):
    published = []
    for secret in (0, 1):
        hired = [1] * 7 + [0] * 28 + [1] * 24 + [0] * 16 + [secret]
        df = pd.DataFrame({"gender": ["F"] * 35 + ["M"] * 40 + ["X"], "hired": hired})
        df = df.assign(site=np.resize(["north", "south"], 76), grade=np.arange(76) % 3)
        fairness = Fairness().fit(df, ["gender", "site"], predict_col="hired")
        fairness.report(tmp_path / "page.html")
        df.to_csv(tmp_path / "t.csv", index=False)
        assert main(["fairness", str(tmp_path / "t.csv"), "--sensitive", "gender", "--prediction", "hired"]) == 0
        page = (tmp_path / "page.html").read_text("utf-8")
        published.append([capsys.readouterr().out, *fairness.summary(with_gaps=True), page])
        assert fairness.groups["rows"][:3].tolist() == [35, 40, 1]
    assert published[0] == published[1]
    assert "to protect a group of under 5 rows: 1 row." in published[0][-3]


def shown_cells(path):
    """The pairs of groups that have a figure in the page's grid."""
    shown = set()
    for grid in re.findall('<table class="grid">.*?</table>', path.read_text("utf-8")):
        _, heading, *lines = ([cell.text for cell in line] for line in ElementTree.fromstring(grid).iter("tr"))
        for name, *cells in lines:
            shown |= {frozenset([name, other]) for other, cell in zip(heading[1:], cells, strict=True) if cell != "–"}
    return shown


def test_a_small_cell_of_an_intersection_takes_others_with_it(tmp_path):
    sizes = {("F", "a"): 60, ("F", "b"): 50, ("F", "c"): 1, ("M", "a"): 70, ("M", "b"): 40, ("M", "c"): 30}
    df = pd.DataFrame([cell for cell, rows in sizes.items() for _ in range(rows)], columns=["sex", "race"])
    fairness = Fairness().fit(df.assign(hired=df.index % 2), ["sex", "race"], predict_col="hired")
    fairness.report(tmp_path / "page.html")
    assert shown_cells(tmp_path / "page.html") == {frozenset("Fa"), frozenset("Ma")}


def follows(wanted, published):
    return np.linalg.matrix_rank(np.vstack([published, wanted])) == np.linalg.matrix_rank(published)


@pytest.mark.parametrize("seed", range(30))
def test_no_sum_of_a_few_rows_follows_from_an_intersections_shown_groups(seed, tmp_path):
    rng = np.random.default_rng(seed)
    codes = list(np.indices((rng.integers(2, 5), rng.integers(2, 6))).reshape(2, -1))
    rows = np.where(
        rng.random(codes[0].size) < 0.25, rng.integers(1, 5, codes[0].size), rng.integers(5, 90, codes[0].size)
    )
    groups = pd.DataFrame({"sex": [f"s{code}" for code in codes[0]], "race": [f"r{code}" for code in codes[1]]})
    df = groups.loc[groups.index.repeat(rows)].assign(hired=np.arange(rows.sum()) % 2)
    Fairness().fit(df, ["sex", "race"], predict_col="hired").report(tmp_path / "page.html")
    shown = shown_cells(tmp_path / "page.html")
    is_shown = np.array([frozenset(cell) in shown for cell in groups.to_numpy()])
    assert is_shown.all() == (rows.min() >= 5)
    totals = [codes[j] == code for j in (0, 1) for code in set(codes[j])]
    published = np.vstack([totals, np.eye(rows.size)[is_shown]])
    small = np.flatnonzero(rows < 5)
    sets = [list(cells) for size in (1, 2, 3, 4) for cells in itertools.combinations(small, size)]
    for cells in [cells for cells in sets if rows[cells].sum() < 5]:
        wanted = np.eye(rows.size)[cells].sum(axis=0)
        assert follows(wanted, published) == follows(wanted, totals)

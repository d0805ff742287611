"""The report's pictures and answers, checked against the raw table."""

import re

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, plot

from .browser import chart, grouped, number, part, picture, points
from .test_report import CARRIED, DF, MATTERS, NO_DIFFERENCE, STONES, answers_on, shown_ids

ROWS = 12_000


@pytest.fixture
def page_of(visit, tmp_path):
    def write(df, target="y", fitting=None, **options):
        Explainer().fit(df, target_cols=target, **fitting or {}).report(tmp_path / "page.html", **options)
        return visit(tmp_path / "page.html")

    return write


def rentals():
    """Demand peaks at 8 and at 18, on working days only."""
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"hour": rng.integers(0, 24, ROWS), "day": rng.choice(["work", "rest"], ROWS, p=[0.7, 0.3])})
    peaks = 400 * df["hour"].isin([8, 18]) * (df["day"] == "work")
    return df.assign(y=500 + 10 * df["hour"] + peaks + rng.normal(size=ROWS) * 30)


def test_labels_have_their_plain_rate_their_effect_and_their_rows(page_of):
    figure = picture(page_of(DF, "churn"), "fibre")
    churned = (DF["churn"] == "yes").groupby(DF["fibre"].astype(str))
    bars = grouped(figure)
    assert {name: plain for name, (plain, _) in bars.items()} == churned.mean().map("{:.1%}".format).to_dict()
    assert number(bars["True"][1]) - number(bars["False"][1]) == pytest.approx(25, abs=3)
    assert figure.locator("small").all_inner_texts() == [f"{churned.size()[name]:,} rows" for name in bars]
    assert figure.locator(".ticks span").count() > 1


def test_a_column_that_adds_little_has_its_plain_gap_and_what_remains(page_of):
    figure = picture(page_of(DF, "churn"), "senior")
    rates = (DF["churn"] == "yes").groupby(DF["senior"]).mean()
    assert f"{rates[True]:.1%} where senior is True, against {rates[False]:.1%}" in figure.inner_text()
    assert rates[True] - rates[False] > 0.12
    assert all(abs(number(effect)) < 2 for _, effect in grouped(figure).values())


@pytest.mark.parametrize("is_weighted", [False, True])
def test_an_hour_is_a_curve_on_a_real_axis(is_weighted, page_of):
    df = rentals().query("hour not in [2, 3, 4]")
    weights = 1 + is_weighted * 3.0 * (df["day"] == "rest")
    figure = picture(page_of(df.assign(w=weights), fitting={"weight_col": "w"}), "hour")
    means = (df["y"] * weights).groupby(df["hour"]).sum() / weights.groupby(df["hour"]).sum()
    told = list(points(figure).values())
    assert [number(plain) for plain, _, _ in told] == pytest.approx(means.tolist(), abs=0.51)
    assert [number(rows) for _, _, rows in told] == df.groupby("hour").size().tolist()
    path = figure.locator("path.grey").get_attribute("d")
    x, y = np.array(re.findall(r"[ML]([\d.]+) ([\d.]+)", path), float).T
    steps = np.diff(x)
    assert steps[3:-1] == pytest.approx(steps[3], abs=0.2)
    assert x[2] - x[0] == pytest.approx(5 * steps[3], abs=0.6 * steps[3])  # from 0 to 5 o'clock
    assert np.corrcoef(y, means)[0, 1] < -0.999


def test_the_plot_of_a_column_has_the_pages_figures(page_of):
    pytest.importorskip("matplotlib").use("Agg")
    df = rentals()
    ax = plot.column(Explainer().fit(df, target_cols="y"), "hour")
    pytest.importorskip("matplotlib.pyplot").close(ax.figure)
    plain, like_for_like = (line.get_ydata() for line in ax.lines[:2])
    assert plain == pytest.approx(df.groupby("hour")["y"].mean().tolist(), abs=0.01)
    effects = [number(effect) for _, effect, _ in points(picture(page_of(df), "hour")).values()]
    assert like_for_like - df["y"].mean() == pytest.approx(effects, abs=0.51)


def test_a_few_blanks_get_no_place_on_a_curve_and_many_stand_apart(page_of):
    df = STONES[["table"]].assign(y=STONES["price"], x=STONES["price"] + STONES["depth"] * 900)
    for blanks in (2, 200):
        figure = picture(page_of(df.assign(x=df["x"].mask(df.index < blanks))), "x")
        words = [text for text in figure.locator(".ticks span").all_text_contents() if re.search("[a-jl-z]", text)]
        assert words == ["missing"] * (blanks > 5)
    assert number(points(figure)["missing"][0]) == pytest.approx(df["y"][:200].mean(), abs=0.51)


def test_the_strongest_interaction_is_a_grid_of_plain_rates(page_of):
    chance = 0.1 + 0.7 * ((DF["plan"] == "pro") == DF["fibre"]) * (DF["plan"] != "plus")
    df = DF[["plan", "fibre", "gender"]].assign(y=np.random.default_rng(3).random(len(DF)) < chance)
    grid = part(page_of(df), "pairs").locator("table")
    title, *across = grid.locator("thead tr").last.locator("th").all_text_contents()
    rates = df.astype({"fibre": str}).pivot_table("y", title, "plan" if title == "fibre" else "fibre")
    lines = [line.locator("th, td").all_text_contents() for line in grid.locator("tbody tr").all()]
    assert {name: cells for name, *cells in lines} == rates[across].map("{:.1%}".format).T.to_dict("list")


def test_near_copies_are_one_driver(page_of):
    rng = np.random.default_rng(4)
    size = rng.normal(size=ROWS)
    df = pd.DataFrame({name: size + rng.normal(size=ROWS) / 6 for name in ("long", "wide", "high")})
    page = page_of(df.assign(y=df.sum(axis=1) + rng.normal(size=ROWS) / 4))
    (name,) = chart(part(page, "ranking"))
    assert name.endswith(" and 2 near copies")
    assert {kind for kind, _ in answers_on(page).values()} == {MATTERS}


@pytest.mark.parametrize("is_loaded", [False, True])
def test_near_copies_that_cancel_out_count_for_what_is_left(is_loaded, visit, tmp_path):
    rng = np.random.default_rng(4)
    size = rng.normal(size=ROWS)
    df = pd.DataFrame({name: size + rng.normal(size=ROWS) / 4 for name in ("long", "wide")})
    df["y"] = 100 * (df["long"] - df["wide"]) + rng.normal(size=ROWS) * 5
    explainer = Explainer().fit(df, target_cols="y")
    together = np.abs(explainer.explain().values.sum(axis=1)).mean()
    assert together < explainer.global_explainability["importance"].min() / 2
    explainer.save(tmp_path / "fit")
    (Explainer.load(tmp_path / "fit") if is_loaded else explainer).report(tmp_path / "page.html")
    (figure,) = chart(part(visit(tmp_path / "page.html"), "ranking")).values()
    assert number(figure) == pytest.approx(together, rel=0.03)


def test_a_hundred_columns_make_a_short_page(page_of):
    rng = np.random.default_rng(5)
    df = pd.DataFrame(rng.integers(0, 3, (ROWS, 100))).add_prefix("x")
    page = page_of(df.assign(y=df @ np.linspace(1, 2, 100) + rng.normal(size=ROWS)))
    assert part(page, "figures").locator("b").nth(1).inner_text() == "100 of 100"
    assert len(chart(part(page, "ranking"))) == 10
    assert part(page, "columns").locator("figure:visible").count() == 8
    assert len(chart(page.locator("#detail"))) < 20
    assert len(answers_on(page)) == 100


@pytest.mark.parametrize("plans", [3, 30])
def test_the_answers_follow_the_class(plans, page_of):
    """The plan tells a from b, and nothing about c."""
    rng = np.random.default_rng(14)
    is_c = rng.random(len(DF)) < 0.2 + 0.3 * DF["fibre"]
    plan = rng.integers(0, plans, len(DF))
    y = np.where(is_c, "c", np.where((plan % 3 == 0) ^ (rng.random(len(DF)) < 0.2), "a", "b"))
    page = page_of(DF[["fibre"]].assign(plan=[f"plan {n}" for n in plan], y=y))
    for label, kind in [("c", NO_DIFFERENCE), ("a", MATTERS)]:
        page.select_option("#class", label=f"y = {label}")
        assert answers_on(page)["plan"][0] == kind
        assert ("plan" in chart(part(page, "ranking"))) == (kind == MATTERS)


def test_the_carrier_is_the_column_that_has_the_effect_and_not_the_most_alike(page_of):
    """Both extras say "no internet" in the same rows. But only the contract, which goes with cover, moves churn."""
    rng = np.random.default_rng(6)
    is_online, is_long = rng.random(ROWS) < 0.7, rng.random(ROWS) < 0.5
    extras = {"cover": rng.random(ROWS) < 0.2 + 0.6 * is_long, "films": rng.random(ROWS) < 0.5}
    df = pd.DataFrame({name: np.where(is_online, has.astype(str), "no internet") for name, has in extras.items()})
    chance = 0.6 - 0.5 * is_long + 0.08 * (df["films"] == "True") - 0.04 * is_online
    found = answers_on(page_of(df.assign(long=is_long, y=rng.random(ROWS) < chance)))
    assert (found["films"][0], found["cover"][0]) == (MATTERS, CARRIED)
    assert "long" in found["cover"][1]
    assert "films" not in found["cover"][1]


def test_a_row_is_found_by_its_id_and_shows_its_own_value(page_of):
    df = DF.assign(name=[f"{n:04}-{'ABC'[n % 3]}X{n % 7}" for n in range(len(DF))])
    first, second, third = df["name"][:3]
    page = page_of(df, "churn", {"id_col": "name"}, ids=[first, second, third])
    for search, found in [(f"{first}, {third}", [first, third]), (second[-3:].lower(), [second])]:
        page.fill("#search", search)
        assert shown_ids(page) == found
    assert f"tenure is {df['tenure'][1]}" in chart(page.locator("#detail"))


def test_the_highest_segment_is_listed_however_small_and_the_bars_have_an_axis(page_of):
    rng = np.random.default_rng(7)
    df = pd.DataFrame({"shop": rng.choice(list("abcdefghijklmnopqrst"), ROWS), "vip": rng.random(ROWS) < 0.004})
    df["y"] = 2 * df["shop"].isin(list("abcdef")) + 2.5 * df["vip"] + rng.normal(size=ROWS)
    clearest = Explainer().fit(df, target_cols="y").segments()["where"][:5]
    assert not clearest.str.contains("vip").any()
    segments = part(page_of(df), "segments")
    figures = {name: number(figure) for name, figure in chart(segments).items()}
    assert len(figures) == 5
    assert "vip is True" in max(figures, key=figures.get)
    assert segments.locator(".ticks span").count() > 1


def test_each_of_two_classes_has_its_own_rates_in_the_segments(page_of):
    df = DF[["fibre"]].assign(y=DF["churn"].map({"yes": "red", "no": "green"}))
    page = page_of(df)
    for label in ("red", "green"):
        page.select_option("#class", label=f"y = {label}")
        ((where, figure),) = chart(part(page, "segments")).items()
        rate = (df["y"] == label)[df["fibre"] == where.endswith("True")].mean()
        assert figure == f"{rate:.1%}"
        low, high = map(float, re.search(r"range: (.*)% to (.*)%", part(page, "segments").inner_text()).groups())
        assert low < 100 * rate < high


def test_averages_with_wild_values_cut_back_are_never_called_plain(page_of):
    df = STONES[["table"]].assign(y=STONES["price"].mask(STONES.index == 0, 1e9))
    page = page_of(df)
    assert "trimmed average y" in part(page, "figures").inner_text()
    assert "trimmed average of y" in picture(page, "table").inner_text()
    assert "plain" not in part(page, "columns").inner_text().lower()


def test_a_label_that_hides_a_rare_one_is_still_compared(page_of):
    df = pd.DataFrame({"shop": ["lone", *["a"] * 300, *["b"] * 400, *["c"] * 500]})
    df["y"] = 50 * (df["shop"] == "a") + np.random.default_rng(0).normal(size=len(df))
    assert "where shop is a, or rare, against" in picture(page_of(df), "shop").inner_text()


def by_the_hour():
    """On Monday to Friday there is a peak at 8, and a festival lifts ten days."""
    df = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=ROWS, freq="h")})
    clock = df["time"].dt
    peak = (clock.hour == 8) & (clock.day_of_week < 5)
    noise = np.random.default_rng(0).normal(size=ROWS) * 30
    return df.assign(y=500 + 900 * peak + 300 * df.index.isin(range(4800, 5040)) + df.index / 50 + noise)


def test_evenly_spread_rows_have_a_flat_histogram(page_of):
    bars = picture(page_of(by_the_hour()), "time").locator(".stretches i")
    heights = bars.evaluate_all("all => all.map((one) => Number(one.style.getPropertyValue('--rows')))")
    assert min(heights) > 0.8


def test_a_grid_names_each_weekday(page_of):
    df = by_the_hour()
    df = df.assign(hour=df["time"].dt.hour, time=df["time"].dt.normalize())
    grid = part(page_of(df), "pairs").locator("table", has_text="weekday")
    assert {"Fri", "Sat"} <= set(grid.locator("th").all_text_contents())


def test_infinities_do_not_break_a_curve(page_of):
    x = np.random.default_rng(0).normal(size=3000)
    page = page_of(pd.DataFrame({"x": np.where(np.abs(x) > 2, x * np.inf, x), "y": x}))
    means = [number(plain) for plain, _, _ in points(picture(page, "x")).values()]
    assert means == sorted(means)
    assert not re.search("nan|inf", picture(page, "x").locator("path.grey").get_attribute("d"))

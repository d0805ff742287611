"""The report of a fit, in a real browser. Its sentences are checked against the raw table."""

import io
import re

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer
from xaio_gpu.cli import main

from .browser import chart, grouped, is_cut, number, part, picture
from .helpers import DOWN, UP

MATTERS = "It matters"
CARRIED = "It goes with the outcome, but another column already carries that"
NO_DIFFERENCE = "It was checked, and makes no clear difference"
LEFT_OUT = "It was left out"
MARKUP = '</script><b>bold</b> "{{data}}" <!--'


def subscribers(rows=6000):
    """Seniors churn more, but only because they take fibre."""
    rng = np.random.default_rng(0)
    senior = rng.random(rows) < 0.3
    df = pd.DataFrame(
        {
            "name": [f"person {n}" for n in rng.permutation(rows)],
            "plan": rng.choice([MARKUP, "plus", "pro"], rows),
            "fibre": rng.random(rows) < 0.25 + 0.65 * senior,
            "senior": senior,
            "gender": rng.choice(["Male", "Female"], rows),
            "tenure": rng.integers(0, 72, rows),
            "secret": rng.choice(["hush a", "hush b"], rows),
            "country": "hush",
        }
    )
    chance = 0.05 + 0.4 * (df["plan"] == MARKUP) + 0.25 * df["fibre"] + 0.25 * (1 - df["tenure"] / 72)
    return df.assign(churn=np.where(rng.random(rows) < chance, "yes", "no"))


def stones(rows=8009):
    """Depth makes a stone Fair, and table tells Good from Ideal. The rare grade g0 is worth far less."""
    rng = np.random.default_rng(1)
    grade = np.where(rng.random(rows) < 0.01, 0, rng.integers(1, 40, rows))
    df = pd.DataFrame({"depth": rng.integers(0, 5, rows), "table": rng.integers(0, 5, rows)})
    df = df.assign(grade=[f"g{n}" for n in grade], noise=rng.choice(list("abc"), rows))
    cut = np.where(df["depth"] == 4, "Fair", np.where(df["table"] + rng.normal(size=rows) / 2 > 2, "Good", "Ideal"))
    price = 9000 + 700 * df["table"] + 60 * (grade * 7 % 40) - 5000 * (grade == 0) + rng.normal(size=rows) * 300
    return df.assign(cut=cut, price=price.round())


DF = subscribers()
STONES = stones()


@pytest.fixture(scope="module")
def explainer():
    return Explainer(number_of_features=4).fit(DF, target_cols="churn", id_col="name", always_include="gender")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("report")


def written(explainer, path, **options):
    explainer.report(path, **options)
    return path


@pytest.fixture(scope="module")
def churn(explainer, folder):
    return written(explainer, folder / "churn.html", rows=100, source="subscribers.csv")


@pytest.fixture(scope="module")
def cut(folder):
    return written(Explainer().fit(STONES.drop(columns="price"), target_cols="cut"), folder / "cut.html", rows=20)


@pytest.fixture(scope="module")
def price(folder):
    return written(Explainer().fit(STONES.drop(columns="cut"), target_cols="price"), folder / "price.html", rows=40)


def shown_ids(page):
    return page.locator("#rows .row:visible button").all_inner_texts()


def test_the_answer_comes_first(visit, churn, explainer):
    page = visit(churn)
    order = page.locator("[data-part]").evaluate_all("parts => parts.map((one) => one.dataset.part)")
    assert order == [
        *["opening", "figures", "finding", "ranking", "fidelity"],
        *["columns", "segments", "minor", "answers", "rows", "record"],
    ]
    headings = page.locator("h2").all_inner_texts()
    assert page.locator("nav a").all_inner_texts() == headings
    assert [page.inner_text(f"{link.get_attribute('href')} h2") for link in page.locator("nav a").all()] == headings
    rate = (DF["churn"] == "yes").mean()
    assert part(page, "finding").inner_text() == (
        f"Overall, the chance of churn is {rate:.1%}. It depends most on plan, fibre and tenure."
    )
    assert f"explain {explainer.fidelity:.0%} of the variation in churn" in part(page, "fidelity").inner_text()
    assert part(page, "figures").locator("b").all_inner_texts() == [
        f"{rate:.1%}",
        "3 of 7",
        f"{explainer.fidelity:.0%}",
        "6,000",
    ]
    assert "association, not cause" in part(page, "columns").inner_text()
    where, figure = next(iter(chart(part(page, "segments")).items()))
    assert (where, figure) == (f"plan is {MARKUP}", f"{(DF['churn'][DF['plan'] == MARKUP] == 'yes').mean():.1%}")
    for words in ("subscribers.csv", "6,000 rows and 9 columns", explainer.fit_id, "xaio_gpu 0."):
        assert words in part(page, "record").inner_text()
    assert page.locator("b", has_text="bold").count() == 0
    assert MARKUP in grouped(picture(page, "plan"))


def test_noise_ranks_nothing(visit, folder):
    noise = DF.assign(churn=np.random.default_rng(1).permutation(DF["churn"]))
    page = visit(written(Explainer().fit(noise, target_cols="churn"), folder / "noise.html"))
    assert part(page, "finding").inner_text().startswith("Nothing in this table explains churn")
    assert page.locator(".chart, .cell, #rows").count() == 0
    assert MATTERS not in part(page, "answers").inner_text()


def test_what_is_no_more_than_chance_is_never_ranked_or_cited(visit, churn):
    page = visit(churn)
    assert "That could be chance." in picture(page, "gender").text_content()
    assert not any("gender" in part(page, name).inner_text() for name in ("ranking", "segments", "columns"))
    page.click("#more")
    assert "gender" not in page.inner_text("#rows")
    assert "1 other column" in chart(page.locator("#detail"))


def answers_on(page):
    found = {}
    for block in page.locator(".answers:visible").all():
        for names, why in zip(*(block.locator(name).all_inner_texts() for name in ("dt", "dd")), strict=True):
            found |= dict.fromkeys(names.split(", "), (block.locator("h3").inner_text(), why))
    return found


@pytest.mark.parametrize("is_loaded", [False, True])
def test_every_column_has_its_answer(is_loaded, visit, explainer, folder):
    explainer.save(folder / "fit")
    page = visit(written(Explainer.load(folder / "fit") if is_loaded else explainer, folder / "a.html"))
    found = answers_on(page)
    assert {name: kind for name, (kind, _) in found.items()} == {
        **dict.fromkeys(["plan", "fibre", "tenure"], MATTERS),
        "senior": CARRIED,
        **dict.fromkeys(["gender", "secret"], NO_DIFFERENCE),
        **dict.fromkeys(["name", "country"], LEFT_OUT),
    }
    assert found["senior"][1].endswith(" fibre.")
    assert "hush" not in (folder / "a.html").read_text("utf-8")


@pytest.mark.parametrize(("engine", "why"), [("smoothed", "room for only 1 column"), ("LIDE", "It goes with churn")])
def test_a_driver_that_finds_no_room_is_not_called_idle(engine, why, visit, folder):
    page = visit(written(Explainer(engine, None, 1).fit(DF, target_cols="churn"), folder / "a.html"))
    found = answers_on(page)
    assert found["fibre"][0] == LEFT_OUT
    assert why in found["fibre"][1]
    assert found["secret"][0] == NO_DIFFERENCE


def assert_is_of_class(page, label, leader):
    title = f"cut = {label}"
    assert page.locator("#class option:checked").inner_text() == title
    rate = (STONES["cut"] == label).mean()
    assert part(page, "finding").inner_text().startswith(f"Overall, the chance of {title} is {rate:.1%}")
    assert f" on {leader}" in part(page, "finding").inner_text()
    assert next(iter(chart(part(page, "ranking")))) == part(page, "columns").locator("h3").first.inner_text() == leader
    assert all(title in part(page, name).locator("h2").inner_text() for name in ("segments", "columns"))
    assert answers_on(page)[leader] == (MATTERS, f"It moves {title} by more than chance would.")
    assert page.inner_text("#detail p").startswith(title)
    assert chart(page.locator("#detail"))["Overall"] == f"{rate:.1%}"


def test_everything_follows_the_class_also_after_back(visit, cut, churn):
    page = visit(cut)
    for label, leader in [("Good", "table"), ("Ideal", "table"), ("Fair", "depth")]:
        page.select_option("#class", label=f"cut = {label}")
        assert_is_of_class(page, label, leader)
    page.fill("#search", "cut = Ideal")
    found = shown_ids(page)
    visit(churn).go_back()
    for _ in range(2):
        assert_is_of_class(page, "Fair", "depth")
        assert (page.input_value("#search"), shown_ids(page)) == ("cut = Ideal", found)
        page.reload()


def as_css(colour):
    return "rgb({}, {}, {})".format(*bytes.fromhex(colour[1:]))


def colours(bars):
    return bars.evaluate_all("bars => bars.map((bar) => getComputedStyle(bar).backgroundColor)")


def test_one_who_stayed_has_the_pages_direction_and_blue_is_only_down(visit, explainer, folder):
    stayed = DF.query("churn == 'no' and plan == 'pro' and not fibre and tenure > 60")["name"].iloc[0]
    page = visit(written(explainer, folder / "a.html", ids=[stayed]))
    assert re.match(
        r"churn is less likely .* because .* plan is pro \(-.* was Not churn\.", page.inner_text("#detail p")
    )
    assert colours(page.locator("#detail .bar"))[1:4] == [as_css(DOWN)] * 3
    assert {as_css(DOWN), as_css(UP)}.isdisjoint(colours(part(page, "ranking").locator(".bar")))
    assert page.locator("#class").count() == 0


@pytest.mark.parametrize(
    ("search", "query"),
    [
        ("Male", "gender == 'Male'"),
        ("churn", "churn == 'yes'"),
        (" not CHURN, plan is pro", "churn == 'no' and plan == 'pro'"),
        ("fem", "gender == 'Female'"),
    ],
)
def test_a_search_finds_just_the_rows_that_have_the_value(search, query, visit, churn, explainer):
    page = visit(churn)
    page.click("#more")
    page.fill("#search", search)
    expected = DF[DF["name"].isin(explainer.sample_ids_to_display)].query(query)["name"].tolist()
    assert shown_ids(page) == expected
    assert page.inner_text("#found").startswith(f"{len(expected)} of the 100 on this page")


def test_a_search_for_a_row_that_is_not_there(visit, churn, explainer):
    page = visit(churn)
    page.fill("#search", max(set(DF["name"]) - set(explainer.sample_ids_to_display)))
    for words in ("0 of the 100", "a sample of 100 of the 6,000 rows", "can make it again"):
        assert words in page.inner_text("#found")
    assert page.locator("#detail").count() == 0


def test_actual_and_expected_amounts_are_told_apart_and_waterfalls_add_up(visit, price):
    page = visit(price)
    assert page.locator("#rows thead th").all_inner_texts() == ["Id", "Actual", "Expected", "Main reason"]
    page.focus("#rows .chosen button")
    for _ in range(40):
        key, actual, expected, _ = page.locator("#rows .chosen > *").all_inner_texts()
        assert actual == f"{STONES['price'][int(key)]:,.0f}"
        assert re.match(
            rf"The expected price is \w+ \({expected}, .* actual price was {actual}\.", page.inner_text("#detail p")
        )
        figures = chart(page.locator("#detail"))
        *way, reached, rest, last = map(number, figures.values())
        assert (sum(way), reached + rest, last) == (reached, last, number(actual))
        page.keyboard.press("ArrowDown")
    figures = page.locator(".figure, .cell span, #rows td").all_inner_texts()
    assert not [text for text in figures if re.search(r"−|^[-+]0$|^[-+]?\d{4}", text)]


def test_the_strongest_value_is_named_and_opposites_are_not_merged(visit, price):
    page = visit(price)
    figure = picture(page, "grade")
    by_grade = {name: number(plain) for name, (plain, _) in grouped(figure).items()}
    assert list(by_grade.values()) == sorted(by_grade.values(), reverse=True)
    assert f"against {STONES['price'][STONES['grade'] == 'g0'].mean():,.0f} where it is g0" in figure.inner_text()
    merged = {name.split(", ")[1]: mean > STONES["price"].mean() for name, mean in by_grade.items() if ", " in name}
    assert merged == {"higher": True, "lower": False}


def test_it_prints_with_its_charts_and_whole_tables(visit, churn, explainer):
    pdfium = pytest.importorskip("pypdfium2")
    page = visit(churn)
    page.emulate_media(color_scheme="dark")
    document = pdfium.PdfDocument(page.pdf(format="A4"))
    text = " ".join(" ".join(sheet.get_textpage().get_text_bounded().split()) for sheet in document)
    assert set(explainer.sample_ids_to_display) <= set(re.findall(r"person \d+", text))
    assert all(words in text for words in [*DF, explainer.fit_id])
    pixels = np.vstack([sheet.render(rev_byteorder=True).to_numpy()[..., :3].reshape(-1, 3) for sheet in document])
    document.close()
    for colour in (UP, DOWN, "#9A9A9A"):
        assert (pixels == list(bytes.fromhex(colour[1:]))).all(axis=1).sum() > 300
    assert np.median(pixels) == 255


def test_the_keyboard_needs_few_stops(visit, churn):
    page = visit(churn)
    page.locator("nav a").last.focus()
    stops = []
    for _ in range(4):
        page.keyboard.press("Tab")
        stops.append(page.evaluate("document.activeElement.id || document.activeElement.textContent"))
    assert stops == ["More such columns (1)", "search", shown_ids(page)[0], "more"]
    page.keyboard.press("Enter")
    ids = shown_ids(page)
    for key, position in [("ArrowDown", 11), ("End", 99), ("ArrowUp", 98), ("Home", 0)]:
        page.keyboard.press(key)
        assert page.inner_text(":focus") == page.inner_text("#rows .row:has(+ #detail) button") == ids[position]


@pytest.mark.parametrize("size", [(320, 640), (640, 360)], ids=["phone", "zoomed"])
def test_a_small_window_cuts_nothing_and_shows_the_chosen_row(size, visit, churn, cut):
    for path in (churn, cut):
        page = visit(path)
        page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
        assert not is_cut(page)
        page.locator("#rows .row").nth(8).click()
        for shown in ("#rows .chosen", "#detail p"):
            box = page.locator(shown).first.bounding_box()
            assert 0 <= box["y"] <= size[1] - box["height"]


@pytest.mark.parametrize("media", [{"forced_colors": "active"}, {"color_scheme": "dark"}, {}])
def test_bars_and_text_stand_out_in_the_readers_colours(media, visit, churn):
    image = pytest.importorskip("PIL.Image")
    page = visit(churn)
    page.emulate_media(**media)

    def brightness(element):
        return np.asarray(image.open(io.BytesIO(element.screenshot())).convert("L"), float)

    heading = brightness(page.locator("h1"))
    paper = np.median(heading)
    assert (paper < 50) == ("color_scheme" in media)
    assert np.ptp(heading) > 180
    for name in ("ranking", "segments"):
        assert abs(np.median(brightness(part(page, name).locator(".bar").first)) - paper) > 80


def page_for(df, visit, folder, fitting=None, **options):
    return visit(written(Explainer().fit(df, target_cols="y", **fitting or {}), folder / "a.html", **options))


def test_a_class_that_nothing_explains_and_one_of_a_single_row(visit, folder):
    y = np.where(np.random.default_rng(2).random(len(DF)) < 0.3, "luck", np.where(DF["fibre"], "fast", "slow"))
    page = page_for(DF[["fibre", "plan"]].assign(y=["Mr Smith", *y[1:]]), visit, folder)
    assert "Smith" not in page.content()
    page.select_option("#class", label="y = luck")
    assert part(page, "finding").inner_text().endswith("No column tells more about it than chance would.")
    assert part(page, "ranking").count() == 0
    assert "because" not in page.inner_text("#detail")


def test_a_pure_interaction_has_no_direction(visit, folder):
    flips = np.random.default_rng(2).random(len(DF)) < 0.1
    df = DF[["gender", "secret"]].assign(y=(DF["gender"] == "Male") ^ (DF["secret"] == "hush a") ^ flips)
    assert part(page_for(df, visit, folder), "columns").inner_text().count("depends on the other columns") == 2


def test_a_mean_that_is_not_the_plain_one_says_so(visit, folder):
    df = STONES[["table"]].assign(y=STONES["price"], w=1 + 9 * (STONES["table"] == 4))
    page = page_for(df, visit, folder, {"weight_col": "w"})
    assert f"weighted by w, y is {np.average(df['y'], weights=df['w']):,.0f}." in part(page, "finding").inner_text()
    assert "weighted by w" in part(page, "segments").inner_text()
    df.loc[0, "y"] = 1e9
    assert "with a few wild values cut back" in part(page_for(df, visit, folder), "finding").inner_text()


def test_new_rows_that_are_blank_or_never_seen(visit, explainer, folder):
    new = DF[:2].drop(columns="churn").assign(plan="gold").astype(object)
    new.loc[1, new.columns[1:]] = None
    page = visit(written(explainer, folder / "a.html", df=new))
    assert "holds 1 of the new rows. Left out for being blank: 1." in part(page, "rows").inner_text()
    assert "plan is gold (never seen)" in chart(page.locator("#detail"))


def test_size_does_not_grow_with_rows(churn, folder):
    large = Explainer(number_of_features=4).fit(subscribers(60_000), target_cols="churn", id_col="name")
    assert written(large, folder / "a.html", rows=100).stat().st_size < 1.2 * churn.stat().st_size < 200_000


def test_rows_that_the_user_names(visit, explainer, tmp_path):
    explainer.report(tmp_path / "a.html", ["person 9", "person 2"])
    assert shown_ids(visit(tmp_path / "a.html")) == ["person 9", "person 2"]
    with pytest.raises(ValueError, match="No explained row has the id 'nobody'"):
        explainer.report(tmp_path / "b.html", ["nobody"])
    assert not (tmp_path / "b.html").exists()


@pytest.mark.parametrize("target", ["churn", "tenure", "fibre"])
@pytest.mark.slow
def test_every_command_writes_one(target, visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DF[:3000].to_csv("a.csv", index=False)
    DF.drop(columns=target).head(7).to_csv("new.csv", index=False)
    explain = f"explain a.csv --target {target} --save fit"
    for command, ids in [
        (f"{explain} --report-ids 2999 5", ["2999", "5"]),
        (explain, [f"Example {n}" for n in range(1, 5)]),
        ("apply fit new.csv --out out.csv --report-rows 9", list("0123")),
        ("apply fit new.csv --out out.csv --report-ids 6", ["6"]),
    ]:
        assert main([*command.split(), "--report", "page.html"]) == 0
        page = visit(tmp_path / "page.html")
        assert shown_ids(page)[:4] == ids
        assert page.is_visible(".warning") == ("--report-" in command)
        assert ("actual" in page.inner_text("#detail")) == ("2999" in command)
        assert not {"nan", "NaN", "undefined", "null", "None"} & set(re.findall(r"\w+", page.inner_text("main")))
        assert re.search(r"(a|new)\.csv \(SHA-256 \w{64}\)", part(page, "record").inner_text())
    assert main(["explain", "a.csv", "--target", target, "--report", "a.csv"]) == 1

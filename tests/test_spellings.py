"""Numbers, dates and durations in every usual spelling give the fit of the same column with a type of its own."""

import datetime

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer

from .helpers import cut_up, details, labels_of

pytestmark = pytest.mark.old_versions

MOMENTS = pd.Series(pd.date_range("2021-01-01", periods=150, freq="7213min"))
SPANS = pd.Series(pd.to_timedelta(np.arange(150) * 37, "min"))
MARGIN = pd.Timedelta(milliseconds=100)


def table(column):
    return pd.DataFrame({"x": column}).assign(y=lambda df: np.arange(len(df)) >= 0.6 * len(df))


def fitted(column, **options):
    return Explainer().fit(table(column), target_cols="y", **options)


def binned_around(column, expected, margin=MARGIN):
    """A quick fit of `column`, in which each expected value has a narrow bin of its own."""
    edges = sorted({*(expected - margin), *(expected + margin)})
    return Explainer("LIDE").fit(table(column), target_cols="y", bins={"x": edges})


def assert_read_as(written, expected, margin=MARGIN):
    """As a new row, each text is read as its expected value, to within the margin."""
    expected = pd.Series(expected)
    typed = binned_around(expected, expected, margin)
    assert len(set(typed.explain().codes[:, 0])) == expected.nunique()
    assert typed.explain({"x": list(written)}, check_feed=False).data.tolist() == typed.explain().data.tolist()


@pytest.mark.parametrize(
    "form",
    [
        "%a, %d %b %Y %H:%M:%S -0500",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S %Y",
        "%a %b %d %H:%M:%S UTC %Y",
        "%a %b %d %Y %H:%M:%S GMT+0100 (Central European Time)",
        "%A, %B %d, %Y at %I:%M %p",
        "%B %dth, %Y, %I:%M:%S\u202f%p",
        "%d%b%Y:%H:%M:%S",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%d-%b-%y %I.%M.%S.000000 %p",
        "%m/%d/%Y %H:%M EST",
        "%d.%m.%Y, %H:%M Uhr",
        "%d/%m/%y %I:%M%p",
        "%y-%m-%d %H:%M",
        "%H:%M %d/%m/%Y",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%d %H:%M:%S+00",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y-%m-%d %I:%M %p",
        "%Y-%m-%dT%H:%M:%S.000+01:00[Europe/Paris]",
        "%Y%m%dT%H%M%SZ",
        "%d-%b-%y %I.%M.%S %p +01:00",
        "%Y%m%d %H:%M",
        "%Y:%m:%d %H:%M:%S",
        "%d/%m/%Y %Hh%M",
        "%A, %B %d, %Y",
        "%d%b%Y",
        "%d%b%y",
        "%d %B %Y",
        "%dth of %B, %Y",
        "%b. %d, %Y",
        "%b-%d-%Y",
        "%Y %b %d",
        "%d. %m. %Y",
        "%Y年%m月%d日",
        "%G-W%V-%u",
    ],
)
def test_dates(form):
    written = MOMENTS.dt.strftime(form)
    expected = MOMENTS if "%M" in form else MOMENTS.dt.normalize()
    explainer = fitted(written)
    as_text, typed = (binned_around(column, expected).explain().codes[:, 0] for column in (written, expected))
    assert as_text.tolist() == typed.tolist()
    assert len(set(typed)) == len(expected)
    assert labels_of(explainer, "x") == labels_of(fitted(expected), "x")
    assert explainer.explain(table(written)).values.tobytes() == explainer.explain().values.tobytes()


@pytest.mark.parametrize("form", ["%b %Y", "%B %Y", "%b-%y", "%m/%Y", "%m.%Y", "%Y/%m", "%YM%m", "%YQ%q", "Q%q %Y"])
def test_months_and_quarters(form):
    periods = pd.period_range("1995", periods=60, freq="Q" if "%q" in form else "M")
    assert_read_as(periods.strftime(form), periods.start_time)
    assert labels_of(fitted(periods.strftime(form)), "x") == labels_of(fitted(periods), "x")


@pytest.mark.parametrize(
    "spell",
    [
        lambda span: f"{span // 3600}:{span // 60 % 60:02}:00",
        lambda span: f"{span // 3600}:{span // 60 % 60:02}",
        lambda span: str(datetime.timedelta(seconds=span)),
        lambda span: str(pd.Timedelta(seconds=span)),
        lambda span: pd.Timedelta(seconds=span).isoformat(),
        lambda span: f"{span // 86400}.{span // 3600 % 24:02}:{span // 60 % 60:02}:00",
        lambda span: f"{span // 3600}h {span // 60 % 60}m",
        lambda span: f"{span // 3600}h{span // 60 % 60:02}",
        lambda span: f"{span // 3600} hrs {span // 60 % 60} mins",
        lambda span: f"{span // 60} min",
        lambda span: f"+{span // 86400:02} {span // 3600 % 24:02}:{span // 60 % 60:02}:00.000000",
        lambda span: f"PT{span // 60}M" if span % 7 else f"PT{span}S",
    ],
)
def test_durations_past_a_day(spell):
    written = [spell(int(span)) for span in SPANS.dt.total_seconds()]
    assert_read_as(written, SPANS)
    assert labels_of(fitted(written), "x") == labels_of(fitted(SPANS), "x")


@pytest.mark.parametrize("form", ["%I:%M %p", "%I:%M:%S%p", "%H:%M:%SZ", "%H:%M EST", "%H:%M:%S.000+01:00"])
def test_times_of_day(form):
    assert_read_as(MOMENTS.dt.strftime(form), MOMENTS - MOMENTS.dt.normalize())


def test_times_that_leave_out_the_hour_until_there_is_one(tmp_path):
    spans = 2000 + 29 * np.arange(100)
    written = [f"{span // 3600}:{span // 60 % 60:02}:{span % 60:02}".removeprefix("0:") for span in spans]
    fitted(written).save(tmp_path / "fit")
    loaded = Explainer.load(tmp_path / "fit")
    assert labels_of(loaded, "x") == labels_of(fitted(pd.to_timedelta(spans, "s")), "x")
    assert loaded.explain({"x": "45:30"}).data[0, 0] == labels_of(loaded, "x")[0]


@pytest.mark.parametrize(
    "values",
    [
        [f"{n}m" for n in range(30)],
        [f"{n % 9}.{n % 14}.{n + 10}" for n in range(30)],
        [f"{20 + n}-{45 + n}-{n + 3:02}" for n in range(30)],
        [f"Mar-{n:02}" for n in range(1, 32)],
        [f"{n}-{n + 9}" for n in range(30)],
        [f"May {n}0 St" for n in range(30)],
    ],
    ids=["metres", "versions", "sort codes", "days with no year", "ranges", "streets"],
)
def test_what_only_looks_like_a_date_or_a_duration(values):
    assert sorted(labels_of(fitted(values * 20), "x")) == sorted(values)


def test_two_digit_years_that_could_be_days_are_asked_about():
    days = pd.Series(pd.date_range("2021-01-01", periods=300, freq="D")).loc[lambda days: days.dt.day < 25]
    written = days.dt.strftime("%y-%m-%d")
    with pytest.raises(ValueError, match=r"'x' holds dates such as '21-01-01'.*--dates year-first"):
        fitted(written)
    assert labels_of(fitted(written, spelling={"dates": "year-first"}), "x") == labels_of(fitted(days), "x")


@pytest.mark.parametrize(("first", "last"), [(-102, -20), (-35, 25), (-60, 5)])
def test_two_digit_years_keep_their_order_across_a_century(first, last, tmp_path):
    year = 2027
    days = pd.Series(pd.date_range(f"{year + first}-01-13", f"{year + last}-01-13", periods=200).normalize())
    written = days.dt.strftime("%d-%b-%y")
    fitted(written).save(tmp_path / "fit")
    loaded = Explainer.load(tmp_path / "fit")
    assert loaded.explain(table(written)).data.tolist() == fitted(days).explain().data.tolist()


def test_two_digit_years_that_could_be_past_or_to_come_are_asked_about():
    year = 2027
    days = pd.Series(pd.date_range(f"{year}-01-13", periods=100, freq="100D"))
    written = days.dt.strftime("%d/%m/%y")
    with pytest.raises(ValueError, match=f"two centuries.*--years-from {year - 100} or --years-from {year}"):
        fitted(written, spelling={"dates": "day-first"})
    told = fitted(written, spelling={"dates": "day-first", "years_from": 2000})
    assert labels_of(told, "x") == labels_of(fitted(days), "x")


def test_the_century_does_not_depend_on_the_day_of_reading(monkeypatch):
    class In2060(datetime.date):
        today = classmethod(lambda cls: cls(2060, 1, 1))

    monkeypatch.setattr(datetime, "date", In2060)
    assert_read_as(["15-Mar-37", "15-Mar-38"] * 5, pd.to_datetime(["2037-03-15", "1938-03-15"] * 5))


def test_unclear_dates_that_lose_nothing_as_labels_stay_labels():
    months = pd.date_range("2020", periods=30, freq="MS").strftime("%d/%m/%Y").repeat(20)
    assert "read as labels" in details(fitted(months))["x"]
    assert details(fitted(months, spelling={"dates": "day-first"}))["x"] == "<=2021-06-01, >2021-06-01"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{n}/1/2020" for n in range(1, 29)] + ["1/25/2020"], "some with the day first and some with the month"),
        ([f"{n}.5" for n in range(40)] + ["7,5"], "'0.5', with a decimal point, and '7,5'"),
    ],
)
def test_a_column_written_in_two_ways_is_refused(values, message):
    with pytest.raises(ValueError, match=message):
        fitted(values)


def test_new_dates_show_their_own_order():
    explainer = fitted(MOMENTS)
    written = table(MOMENTS.dt.strftime("%d/%m/%y %H:%M"))
    assert explainer.explain(written).values.tobytes() == explainer.explain().values.tobytes()


def test_digits_with_zeros_in_front_are_read_one_way():
    postcodes = ["01294", *(str(10001 + 3571 * n) for n in range(24))]
    assert labels_of(fitted(postcodes * 8), "x") == postcodes
    departures = [f"{minute // 60:02}{minute % 60:02}" for minute in range(0, 1400, 7)]
    assert labels_of(fitted(departures), "x") == ["<1400", ">=1400"]
    incomes = [str(20_000 + 431 * n) for n in range(100)]
    assert labels_of(fitted(["020000", *incomes[1:]]), "x") == labels_of(fitted(incomes), "x")


def test_a_special_code_gets_a_bin_of_its_own():
    months = np.r_[[-9] * 40, [-7] * 40, np.arange(920) % 89 + 1]
    explainer = Explainer().fit(pd.DataFrame({"months": months, "y": months == -9}), target_cols="y")
    assert "%, against 4.0% overall) mainly because months is -9 " in explainer.explain().reason_codes().sentence[0]


@pytest.mark.parametrize("options", [{}, {"bins": False}])
@pytest.mark.parametrize("engine", ["smoothed", "LIDE"])
@pytest.mark.parametrize("others", [1, 30])
def test_a_number_and_its_text_are_one_value(engine, options, others):
    values = [1] * 50 + [f"P{n % others}" for n in range(600)] + ["1"] * 50
    df = table(pd.Series(values, dtype=object))
    for rows in (df, cut_up(df, [0, 50, 650, 700])):
        counts = Explainer(engine).fit(rows, target_cols="y", **options).global_frequency_feature_value
        assert counts.query("feature_value == 'x_1'")["frequency"].tolist() == [100]


@pytest.mark.parametrize("levels", [3, 500])
def test_padding_and_case_change_nothing(levels):
    clean = pd.Series([f"Town {n % levels}" for n in range(25 * levels)])
    respelt = clean.mask(clean.index % 7 == 0, clean.str.upper()).mask(clean.index % 11 == 0, clean + " ")
    expected = fitted(clean).global_frequency_feature_value
    assert fitted(respelt).global_frequency_feature_value.equals(expected)
    on_dask = Explainer().fit(cut_up(table(respelt), [0, 40, len(clean)]), target_cols="y")
    assert on_dask.global_frequency_feature_value.equals(expected)
    assert "'TOWN 0' and 'Town 0 ' are read as 'Town 0'" in details(on_dask)["x"]


def test_labels_that_stay_apart():
    assert labels_of(fitted(["AA", "Aa", "aa"] * 20), "x") == ["AA", "Aa", "aa"]
    assert labels_of(fitted(["a", "A", "b"] * 20, spelling={"keep_case": True}), "x") == ["A", "a", "b"]
    assert labels_of(fitted(pd.Categorical(["a", "A", "b"] * 20)), "x") == ["A", "a", "b"]
    assert labels_of(fitted(["1", "2", "10"] * 20), "x") == ["1", "10", "2"]


def test_either_decimal_mark_goes_by_the_other_columns():
    df = table([f"{1 + n // 20},{n % 20 * 50:03}" for n in range(100)])
    assert labels_of(Explainer().fit(df, target_cols="y"), "x") == ["<4000", ">=4000"]
    assert labels_of(Explainer().fit(df.assign(z=["0,5", "1,5"] * 50), target_cols="y"), "x") == ["<4", ">=4"]
    assert labels_of(Explainer().fit(df, target_cols="y", spelling={"decimal": ","}), "x") == ["<4", ">=4"]


@pytest.mark.parametrize("kind", [int, str, float])
def test_what_is_said_to_be_missing(kind):
    values = np.where(np.arange(100) % 10, np.arange(100) // 2, -9)
    expected = fitted(np.where(values < 0, np.nan, values))
    explainer = fitted(values.astype(kind), spelling={"missing": [-9]})
    assert explainer.explain().data.tolist() == expected.explain().data.tolist()
    assert (
        explainer.explain({"x": ["-9", "9"]}).data[:, 0].tolist()
        == expected.explain({"x": [np.nan, 9]}).data[:, 0].tolist()
    )


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ({"date": "day-first"}, "'dates'"),
        ({"dates": "dmy"}, "'year-first'"),
        ({"years_from": 25}, "a year"),
        ("x", "dict"),
    ],
)
def test_bad_spelling(spelling, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fitted(range(30), spelling=spelling)


def test_other_durations():
    written = ["0:37.5", "12:00.5", "P-1DT14H7M0S", "1 year 6 mons"]
    assert_read_as(written, pd.to_timedelta([37.5, 720.5, -35_580, 1.5 * 365.25 * 86400], "s"))


def test_as_accountants_write_them():
    assert_read_as(["$(9,900.00)", "($5.50)", "(9.9)%", "$ -", "5-"], [-9900, -5.5, -9.9, 0, -5], margin=0.001)
    amounts = 37 * np.arange(100) ** 2
    assert labels_of(fitted([f"{amount:08}" for amount in amounts]), "x") == labels_of(fitted(amounts), "x")


def test_different_units_are_not_merged():
    assert labels_of(fitted(["$10", "10%", "$20"] * 40), "x") == ["$10", "$20", "10%"]
    with pytest.raises(ValueError, match="'x' mixes bare fractions and %"):
        fitted([f"{n}%" if n % 2 else f"0.{n}" for n in range(10, 99)])


def test_thousands_among_whole_numbers_whatever_the_other_columns():
    df = table([f"{500 + 20 * n:,}" for n in range(200)]).assign(picked=["1,2", "1", "2", "2"] * 50)
    assert labels_of(Explainer().fit(df, target_cols="y"), "x") == ["<2900", ">=2900"]


def test_a_code_that_pandas_made_a_number_in_some_rows_is_one_value():
    values = pd.Series([1, 2] * 60 + ["01", "02", "XX"] * 20, dtype=object)
    assert labels_of(fitted(values), "x") == [1, 2, "XX"]


def test_two_digit_years_that_would_all_be_to_come_are_asked_about():
    year = 2027
    with pytest.raises(ValueError, match=f"--years-from {year + 2 - 100} or"):
        fitted(pd.date_range(f"{year + 2}-01-13", periods=100, freq="20D").strftime("%d-%b-%y"))

"""Charts as HTML. All their words and figures are text, so they can be read on a phone, aloud and without colours."""

import math
from collections.abc import Iterable, Sequence

from ..common.formatting import count_in_words
from .charts import Bar, BarChart, Chart, CurveChart, GridChart, GroupedBars, Series
from .html import Content, Html, tag
from .scales import Scale

NARROW_AXIS_LETTERS = 20  # Of ticks with more, a narrow screen shows every second one.


def left_and_width(scale: Scale, start: float, end: float) -> tuple[float, float]:
    """Return the left end and the width of the range between two values, in percent."""
    left, right = sorted(map(scale.at, (start, end)))
    return left, round(right - left, 1)


def _box(scale: Scale, kind: str, start: float, end: float) -> Html:
    return tag("i", class_=kind, style="left:{:g}%;width:{:g}%".format(*left_and_width(scale, start, end)))


def _track(*boxes: Content) -> Html:
    return tag("span", boxes, class_="track", aria_hidden="true")


def _tick_labels(scale: Scale, kind: str = "ticks", side: str = "left") -> Html:
    labels = (tag("span", text, style=f"{side}:{scale.at(value):g}%") for value, text in scale.ticks)
    is_crowded = kind == "ticks" and sum(len(text) for _, text in scale.ticks) > NARROW_AXIS_LETTERS
    return tag("span", labels, class_=kind + " crowded" * is_crowded, aria_hidden="true")


def _room_for(texts: Iterable[str]) -> str:
    """Return the style that makes room for the longest of some figures."""
    return f"--letters:{max(map(len, texts), default=0)}"


def _rows_over_an_axis(items: Content, figures: Iterable[str], scale: Scale, kind: str) -> Html:
    """Return the rows of a bar chart, with grid lines behind their tracks and the ticks below."""
    first, second = ([scale.at(value) for value, _ in scale.ticks] + [200, 400])[:2]
    axis = tag("li", _tick_labels(scale), class_="axis", aria_hidden="true")
    return tag(
        "ul", items, axis, class_=kind, style=f"--first:{first:g}%;--step:{second - first:g}%;{_room_for(figures)}"
    )


def _bar_chart(chart: BarChart) -> Html:
    scale = chart.scale

    def item(bar: Bar) -> Html:
        boxes = [_box(scale, f"bar {bar.tone}", bar.start, bar.end)]
        if bar.interval and bar.interval[0] < bar.interval[1]:
            boxes.append(_box(scale, "range", *bar.interval))
        if bar.mark is not None:
            boxes.append(_box(scale, "mark", bar.mark, bar.mark))
        return tag(
            "li",
            tag("span", bar.name, class_="name"),
            _track(boxes),
            tag("span", bar.figure, class_="figure"),
            tag("span", bar.remark, class_="remark") if bar.remark else None,
            class_="part" if bar.is_part else "total" if bar.tone == "total" else "",
        )

    return _rows_over_an_axis(map(item, chart.bars), (bar.figure for bar in chart.bars), scale, "chart")


def _legend(series: Sequence[Series], *others: Content) -> Html:
    keys = (tag("span", tag("i", class_="both" if one.tones else one.tone), one.name) for one in series)
    return tag("p", keys, others, class_="legend")


def _grouped_bars(chart: GroupedBars) -> Content:
    def bar(series: Series, position: int) -> Content:
        value = series.values[position]
        tone = series.tones[position] if series.tones else series.tone
        box = None if math.isnan(value) else _box(chart.scale, f"bar {tone}", chart.origin, value)
        return _track(box), tag("span", series.figures[position], class_="figure", title=series.name)

    def item(position: int, name: str) -> Html:
        size = tag("small", chart.sizes[position]) if chart.sizes else None
        label = tag("span", tag("span", name, class_="name"), size, style=f"grid-row:span {len(chart.series)}")
        return tag("li", label, (bar(series, position) for series in chart.series))

    items = (item(*pair) for pair in enumerate(chart.names))
    figures = (text for series in chart.series for text in series.figures)
    return _legend(chart.series), _rows_over_an_axis(items, figures, chart.scale, "grouped")


def _line(chart: CurveChart, series: Series) -> Html:
    """Return a series as a path, in a square of 100 by 100. A point that is not joined to any other is a dot."""
    steps, is_drawing = [], False
    for position, (x, y) in enumerate(zip(chart.positions, series.values, strict=True)):
        is_drawing = is_drawing and position < chart.joined
        if not math.isnan(y):
            point = f"{chart.x_scale.at(x):g} {100 - chart.scale.at(y):.4g}"
            steps.append(
                f"L{point}" if is_drawing else f"M{point}h0" if position < chart.joined else f"M{point}m-1 0h2"
            )
        is_drawing = not math.isnan(y)
    return Html(f'<path class="{series.tone}" d="{"".join(steps)}"/>')  # It holds nothing but our own numbers.


def _curve_chart(chart: CurveChart) -> Content:
    def level(value: float, kind: str) -> Html:
        return tag("path", class_=kind, d=f"M0 {100 - chart.scale.at(value):.4g}H100")

    def stretch(position: int, density: float) -> Html:
        figures = [f"{series.name}: {series.figures[position]}" for series in chart.series]
        rows = [count_in_words(round(chart.rows[position]), "row")] if chart.rows else []
        words = ". ".join([chart.names[position], *figures, *rows])
        style = "left:{:g}%;width:{:g}%".format(*left_and_width(chart.x_scale, *chart.extents[position]))
        return tag("i", role="listitem", title=words, style=f"{style};--rows:{density:.2f}")

    lines = [level(value, "rule") for value, _ in chart.scale.ticks]
    lines += [level(chart.origin, "origin")] if chart.origin is not None else []
    lines += [_line(chart, series) for series in chart.series]
    drawing = tag("svg", lines, viewBox="0 0 100 100", preserveAspectRatio="none", aria_hidden="true")
    densities = chart.densities or [0.0] * len(chart.positions)
    stretches = tag("span", (stretch(*pair) for pair in enumerate(densities)), class_="stretches", role="list")
    rows_key = tag("span", tag("i", class_="faint"), "Where the rows lie") if chart.rows else None
    parts = _tick_labels(chart.scale, "levels", "bottom"), drawing, stretches, _tick_labels(chart.x_scale)
    room = _room_for(text for _, text in chart.scale.ticks)
    return _legend(chart.series, rows_key), tag("div", parts, class_="curve", style=room)


def _grid_chart(chart: GridChart) -> Html:
    def row(position: int, name: str) -> Html:
        cells = (
            tag(
                "td",
                cell.figure,
                tag("small", cell.remark) if cell.remark else None,
                class_=f"cell {cell.tone}",
                style=f"--strength:{60 * cell.strength**0.7:.0f}%",
            )
            for cell in chart.cells[position]
        )
        return tag("tr", tag("th", name, scope="row"), cells)

    over = tag("th", chart.column_title, colspan=str(len(chart.column_names)), scope="colgroup")
    names = (tag("th", name, scope="col") for name in chart.column_names)
    head = tag("thead", tag("tr", tag("td"), over), tag("tr", tag("th", chart.row_title, scope="col"), names))
    return tag("table", head, tag("tbody", (row(*pair) for pair in enumerate(chart.row_names))), class_="grid")


def figure(chart: Chart, *, with_title: bool = True, name: str | None = None) -> Html:
    """Return a chart below its title and its note. `name` goes in `data-part`, by which programs can find it."""
    drawing: Content
    if isinstance(chart, BarChart):
        drawing = _bar_chart(chart)
    elif isinstance(chart, GroupedBars):
        drawing = _grouped_bars(chart)
    elif isinstance(chart, CurveChart):
        drawing = _curve_chart(chart)
    else:
        assert isinstance(chart, GridChart)
        drawing = _grid_chart(chart)
    caption = (
        tag("h3", chart.title) if with_title else None,
        tag("p", chart.note, class_="soft") if chart.note else None,
    )
    return tag("figure", tag("figcaption", caption) if any(caption) else None, drawing, data_part=name)

"""The sections that the reports of a fit and of a model share: the choice of a class, the ranking and the heatmap."""

import numpy as np

from ...common.forking import cached_property
from ...common.formatting import share_in_words
from ...encoding.privacy import MIN_ROWS
from ..drivers import Driver, DriverFindings
from ..theme import tone_of
from . import components, html
from .components import Bar
from .html import Content, Html, tag
from .row_section import ShownRows

MAX_CLASSES = 20  # that the reader can choose from


class DriverPage:
    """A page that holds its sections for every class, of which report.js shows those of the chosen one."""

    findings: DriverFindings
    caution: str  # under the ranking

    @cached_property
    def _class_positions(self) -> list[int]:
        """The positions of the classes that the reader can choose. A "no" is left out, since it mirrors its "yes"."""
        form = self.findings.form
        if form.is_yes_or_no:
            return [form.class_position(None)]
        commonest = np.argsort(-self.findings.base_values, kind="stable")[:MAX_CLASSES]
        return sorted(set(commonest.tolist()) - set(self.findings.rare_classes))

    @property
    def _default_class(self) -> int:
        """The position of the class that is shown first: the "yes" of two, or the commonest of more."""
        findings = self.findings
        return int(findings.base_values.argmax()) if len(findings.form.names) > 2 else findings.positive_class

    def _class_switch(self) -> Html | None:
        """Return the menu that chooses a class, or None if there is no choice."""
        form = self.findings.form
        if len(self._class_positions) < 2:
            return None
        options = (
            tag("option", form.title(position), value=str(position), selected=position == self._default_class)
            for position in self._class_positions
        )
        choice = tag("label", "Show what drives ", tag("select", options, id="class", autocomplete="off"))
        remark = None
        if len(form.names) > len(self._class_positions):
            remark = f" These are the {len(self._class_positions)} commonest of {len(form.names):,} classes."
        return tag("p", choice, remark, class_="switch")

    @property
    def _push_unit(self) -> str:
        """The words that name the unit of a push, to end a sentence with."""
        return ", in percentage points" if self.findings.number_format.is_chance else ""

    def _ranking_section(self, drivers: list[Driver], class_position: int) -> Html:
        findings = self.findings
        bars = []
        for driver in drivers:
            figure = findings.number_format.change(driver.importance, "")
            direction = findings.direction_sentences(driver, class_position)
            bars.append(Bar(str(driver.name), 0, driver.importance, figure, "size", direction))
        notes = [f"A bar is how far the column moves a row on average, up or down{self._push_unit}."]
        if findings.hides_rare_values:
            notes.append(f"Values with fewer than {MIN_ROWS} rows are not named.")
        return components.section(
            "ranking",
            f"What moves {findings.form.title(class_position)}, and which way?",
            components.note(*notes),
            components.bar_chart(bars),
            components.note(self.caution),
        )

    def _strip(self, driver: Driver, class_position: int, strongest: float) -> Html:
        """Return one feature's cells of the heatmap: amounts in their order, then labels from the highest push down.

        `strongest` is the size of push that gets the deepest colour.
        """
        levels = driver.levels
        pushes = levels.means[class_position]
        first_label = levels.amount_levels
        order = [*range(first_label), *first_label + np.argsort(-pushes[first_label:], kind="stable")]
        cells = (
            tag(
                "li",
                tag("b", levels.words[level]),
                tag("span", self.findings.number_format.number(pushes[level], "+")),
                tag("span", f"{share_in_words(levels.rows[level] / levels.rows.sum())} of rows"),
                class_=f"cell {tone_of(pushes[level])}",
                style=f"--strength:{60 * (abs(pushes[level]) / strongest) ** 0.7:.0f}%",
            )
            for level in order
        )
        return tag("div", tag("h3", str(driver.name)), tag("ul", cells, class_="strip"), class_="feature")

    def _heatmap_section(self, drivers: list[Driver], class_position: int) -> Html:
        strongest = max(np.abs(driver.levels.means[class_position]).max() for driver in drivers) or 1
        return components.section(
            "heatmap",
            f"How does each value move {self.findings.form.title(class_position)}?",
            components.note(f"Each value's average push{self._push_unit}. Orange pushes up, and blue pushes down."),
            (self._strip(driver, class_position, strongest) for driver in drivers),
        )

    def _for_class(self, class_position: int, content: Content) -> Html:
        """Return the content as that of one class. It starts hidden unless this is the default class."""
        return tag("div", content, data_class=str(class_position), hidden=class_position != self._default_class)

    def _script_data(self, rows: ShownRows) -> Html:
        classes = list(map(str, self._class_positions))
        data = {"defaultClass": str(self._default_class), "classes": classes, **rows.script_data()}
        return html.json_element("data", data)

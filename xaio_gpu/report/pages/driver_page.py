"""What the reports of a fit and of a model share: the choice of a class, the opening, and the columns' pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...common.forking import cached_property
from ...display import components, html
from ...display.components import Section
from ...display.html import Content, Html, tag
from ...encoding.privacy import MIN_ROWS
from ..drivers import DriverFindings
from .row_section import ShownRows

MAX_CLASSES = 20  # that the reader can choose from
MAX_PICTURES = 120  # of columns, for all classes together
MIN_PICTURES = 8  # for each class
SCRIPT = Path(__file__).with_name("report.js")


class DriverPage:
    """A page that holds its sections for every class, of which report.js shows those of the chosen one."""

    findings: DriverFindings
    caution: str  # under the pictures

    @cached_property
    def _class_positions(self) -> list[int]:
        """The positions of the classes that the reader can choose. A "no" is left out, since it mirrors its "yes"."""
        form = self.findings.form
        if form.is_yes_or_no:
            return [form.class_position(None)]
        commonest = np.argsort(-self.findings.base_values, kind="stable")[:MAX_CLASSES]
        return sorted(set(commonest.tolist()) - set(self.findings.rare_classes))

    @property
    def _max_pictures(self) -> int:
        """The most columns that are drawn for one class."""
        return max(MAX_PICTURES // len(self._class_positions), MIN_PICTURES)

    def _class_switch(self) -> Html | None:
        """Return the menu that chooses a class, or None if there is no choice."""
        form = self.findings.form
        if len(self._class_positions) < 2:
            return None
        options = (
            tag("option", form.title(position), value=str(position), selected=position == self.findings.default_class)
            for position in self._class_positions
        )
        choice = tag("label", "Show what drives ", tag("select", options, id="class", autocomplete="off"))
        remark = None
        if len(form.names) > len(self._class_positions):
            remark = f" These are the {len(self._class_positions)} commonest of {len(form.names):,} classes."
        return tag("p", choice, remark, class_="switch")

    def _pictures_section(self, class_position: int, cards: Content) -> Section:
        """Return the section that holds the drivers' pictures, with the words on how to read them."""
        findings = self.findings
        base = findings.number_format.mean(findings.base_values[class_position])
        notes = [
            findings.how_to_read(),
            f"The bars start, and the dashed lines lie, at {base}, the figure {findings.form.base_words}.",
        ]
        notes += [f"Values with fewer than {MIN_ROWS} rows are not named."] * findings.hides_rare_values
        heading = f"How does each column move {findings.form.title(class_position)}?"
        return Section("columns", heading, [components.note(*notes), cards, components.note(self.caution)])

    def _for_class(
        self, class_position: int, opening: Content, sections: Sequence[Section], shared: Sequence[Section]
    ) -> Html:
        """Return all that is said of one class. Its contents also list the `shared` sections, which follow it."""
        own = [section._replace(key=f"-{class_position}") for section in sections]
        content = tag("div", opening, data_part="opening"), components.contents([*own, *shared]), map(Section.html, own)
        return tag("div", content, data_class=str(class_position), hidden=class_position != self.findings.default_class)

    def _script_data(self, rows: ShownRows) -> Html:
        classes = list(map(str, self._class_positions))
        data = {"defaultClass": str(self.findings.default_class), "classes": classes, **rows.script_data()}
        return html.json_element("data", data)

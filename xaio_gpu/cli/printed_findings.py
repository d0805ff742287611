"""A fit's findings, for a terminal. The words and the figures are those of the report."""

import pandas as pd

from ..explainer import Explainer, fit_of
from ..report.findings import Findings
from .terminal import aligned, printable

MOST_CLASSES = 20


def _ranking(story: Findings) -> str:
    """With three classes or more, a feature has no one direction."""
    table = story.fit.overall.explainability()
    table = table[~table["feature"].isin(story.doubtful)]
    sizes = [story.figures.change(size, "") for size in table["importance"]]
    lines = {"rank": range(1, len(table) + 1), "feature": table["feature"].tolist(), "mean push": sizes}
    if len(story.form.names) <= 2:
        place = story.form.place(None)
        directions = {driver.name: story.direction(driver, place) for driver in story.drivers(place)}
        lines["direction"] = [directions[name] for name in table["feature"]]
    return aligned(pd.DataFrame(lines), to_the_right=["mean push"])


def of_a_fit(explainer: Explainer) -> list[str]:
    """As paragraphs. It must have findings."""
    story = Findings(fit_of(explainer), is_anonymous=False)
    form = story.form
    places = range(min(len(form.names), MOST_CLASSES)) if len(form.names) > 2 else [form.place(None)]
    by_class = (printable(f"{story.overall(place)} {story.leaders(story.drivers(place))}") for place in places)
    trust = [
        story.fidelity(),
        f"That is a fidelity of {explainer.fidelity:z.2f}.",
        *story.of_the_families(),
        *story.of_the_doubtful(story.doubtful),
    ]
    return [
        "\n".join(by_class),
        f"Global ranking ({explainer.importance_engine} engine, {explainer.backend_used} back end):",
        _ranking(story),
        printable(" ".join(trust)),
    ]

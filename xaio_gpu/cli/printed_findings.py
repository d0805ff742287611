"""A fit's findings, for a terminal. The words and the figures are the same as in the report."""

import pandas as pd

from ..explainer import Explainer, fit_of
from ..report.findings import Findings
from .terminal import aligned, printable

MAX_CLASSES = 20  # that get a sentence


def findings_of(explainer: Explainer) -> Findings:
    """Return a fit's findings with rare values named, since whoever runs the command has the data."""
    return Findings(fit_of(explainer), is_anonymous=False)


def _ranking(findings: Findings) -> str:
    """Return the table of the features that beat chance. It has their directions unless there are over two classes."""
    table = findings.fit.global_tables.explainability()
    table = table[~table["feature"].isin(findings.within_chance)]
    sizes = [findings.number_format.change(size, "") for size in table["importance"]]
    columns = {"rank": range(1, len(table) + 1), "feature": table["feature"].tolist(), "importance": sizes}
    if len(findings.form.names) <= 2:
        class_position = findings.form.class_position(None)
        drivers = findings.single_drivers(class_position)
        directions = {driver.name: findings.direction_sentences(driver, class_position) for driver in drivers}
        columns["direction"] = [directions[name] for name in table["feature"]]
    return aligned(pd.DataFrame(columns), to_the_right=["importance"])


def paragraphs(explainer: Explainer, findings: Findings) -> list[str]:
    """Return the base values, the ranking and the fidelity, for a fit in which some feature beats chance."""
    form = findings.form
    positions = range(min(len(form.names), MAX_CLASSES)) if len(form.names) > 2 else [form.class_position(None)]
    by_class = (
        printable(f"{findings.base_value_sentence(position)} {findings.leaders_sentence(findings.drivers(position))}")
        for position in positions
    )
    diagnostics = [
        findings.fidelity_sentences(),
        f"The fidelity (R²) is {explainer.fidelity:z.2f}.",
        *findings.family_sentences(),
        *findings.within_chance_sentences(findings.within_chance),
    ]
    return [
        "\n".join(by_class),
        f"Global ranking ({explainer.importance_engine} engine, {explainer.backend_used} back end):",
        _ranking(findings),
        printable(" ".join(diagnostics)),
    ]

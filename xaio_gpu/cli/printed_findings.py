"""A fit's findings, for a terminal. The words and the figures are those of the report."""

import pandas as pd

from ..explainer import Explainer, fit_of
from ..report.findings import Findings
from .terminal import aligned, printable

MAX_CLASSES = 20


def _ranking(findings: Findings) -> str:
    """With three classes or more, a feature has no one direction."""
    table = findings.fit.overall.explainability()
    table = table[~table["feature"].isin(findings.doubtful)]
    sizes = [findings.figures.change(size, "") for size in table["importance"]]
    lines = {"rank": range(1, len(table) + 1), "feature": table["feature"].tolist(), "mean push": sizes}
    if len(findings.form.names) <= 2:
        position = findings.form.position(None)
        directions = {driver.name: findings.direction(driver, position) for driver in findings.drivers(position)}
        lines["direction"] = [directions[name] for name in table["feature"]]
    return aligned(pd.DataFrame(lines), to_the_right=["mean push"])


def of_a_fit(explainer: Explainer) -> list[str]:
    """As paragraphs. It must have findings."""
    findings = Findings(fit_of(explainer), is_anonymous=False)
    form = findings.form
    positions = range(min(len(form.names), MAX_CLASSES)) if len(form.names) > 2 else [form.position(None)]
    by_class = (
        printable(f"{findings.overall(position)} {findings.leaders(findings.drivers(position))}")
        for position in positions
    )
    diagnostics = [
        findings.fidelity(),
        f"That is a fidelity of {explainer.fidelity:z.2f}.",
        *findings.of_the_families(),
        *findings.of_the_doubtful(findings.doubtful),
    ]
    return [
        "\n".join(by_class),
        f"Global ranking ({explainer.importance_engine} engine, {explainer.backend_used} back end):",
        _ranking(findings),
        printable(" ".join(diagnostics)),
    ]

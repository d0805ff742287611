"""How an explainer is displayed in a notebook."""

import html

from ..results.fit_result import Fit
from .findings import Findings


def unfitted_html(constructor_call: str) -> str:
    """Return the display of an explainer that has no fit yet."""
    return f"<p><b>Explainer, not fitted</b></p><pre>{html.escape(constructor_call)}</pre>"


def fit_html(fit: Fit) -> str:
    """Return a title and the ranking of the features, or a sentence if none of them beats chance."""
    title = (
        f"Explainer of {fit.engine.target.title(None)}: {fit.engine.rows:,} rows, "
        f"{fit.settings.engine_name} engine, {fit.backend} back end"
    )
    findings = Findings(fit)
    ranking = fit.global_tables.explainability().to_html(index=False)
    body = ranking if findings.beats_chance else f"<p>{html.escape(findings.nothing_found_sentence())}</p>"
    return f"<p><b>{html.escape(title)}</b></p>{body}"

"""How an explainer is displayed in a notebook."""

from ..display import html
from ..display.html import tag
from ..results.fit_result import Fit
from .findings import Findings
from .pages.fit_page import fit_opening, page_title


def unfitted_html(constructor_call: str) -> str:
    """Return the display of an explainer that has no fit yet."""
    return str(tag("div", tag("p", tag("b", "Explainer, not fitted")), tag("pre", constructor_call)))


def fit_html(fit: Fit) -> str:
    """Return the opening of a fit's report, for the class that this shows first."""
    findings = Findings(fit)
    return html.in_notebook(page_title(findings), fit_opening(findings, findings.default_class))

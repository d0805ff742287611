"""What all the plots take, and how they spell numbers."""

from ..common.figures import Figures
from ..encoding.target_form import TargetForm
from ..explainer import Explainer
from ..explanation.explanation import Explanation
from ..report.theme import short

Plottable = Explainer | Explanation
MAX_POINTS = 2000
MAX_FEATURES = 24


def target_of(source: Plottable) -> TargetForm:
    """Raises TypeError for what cannot be plotted."""
    if not isinstance(source, Explainer | Explanation):
        raise TypeError(
            f"Cannot plot a {type(source).__name__}. Pass an Explainer, or an Explanation in memory, such as "
            "explainer.sample() or explainer.explain(df.head(10_000))."
        )
    return source.target


def rows_of(source: Plottable, sample_size: int | None = None) -> Explanation:
    """The explained rows; or, if they are on Dask, the explainer's sample of them."""
    target_of(source)
    if isinstance(source, Explanation):
        explanation = source
    else:
        everything: object = source.explain()
        explanation = everything if isinstance(everything, Explanation) else source.sample(sample_size)
    if not len(explanation):
        raise ValueError("The explanation has no rows, so there is nothing to plot.")
    return explanation


def units(form: TargetForm) -> str:
    """Of a push, for an axis."""
    if form.units == "probability":
        return "percentage points"
    return f"units of {short(form.names[0], lines=1)}" if form.units == "target" else form.units


def figures_for(form: TargetForm, *sizes: float) -> Figures:
    """Of a plot whose pushes reach so far."""
    return Figures.for_sizes(form.units == "probability", *sizes)

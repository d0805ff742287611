"""What the plots of a fit read from their `source`, which is an Explainer or an Explanation.

They take nothing but public members from it, and an Explainer's chance level.
"""

from ..common.formatting import NumberFormat
from ..encoding.target_form import TargetForm
from ..explainer import Explainer
from ..explanation.batched import BatchedExplanation
from ..explanation.explanation import Explanation
from ..explanation.explanation_charts import units_in_words
from .drawing import shorten

Plottable = Explainer | Explanation
MAX_POINTS = 2000  # for each feature, in a scatter plot
MAX_FEATURES = 24  # or segments, in one plot


def target_form_of(source: Plottable) -> TargetForm:
    """Return the description of the source's target. Raise TypeError if the source cannot be plotted."""
    if not isinstance(source, Explainer | Explanation):
        raise TypeError(
            f"Cannot plot a {type(source).__name__}. Pass an Explainer, or an Explanation in memory, such as "
            "explainer.sample() or explainer.explain(df.head(10_000))."
        )
    return source.target


def explanation_of(source: Plottable, sample_size: int | None = None) -> Explanation:
    """Return the source's explained rows, or a sample of them after a fit on Dask or in batches."""
    target_form_of(source)  # It checks the type.
    if isinstance(source, Explanation):
        explanation = source
    else:
        explanation = source.explain()
        if not isinstance(explanation, Explanation) or isinstance(explanation, BatchedExplanation):
            explanation = source.sample(sample_size)
    if not len(explanation):
        raise ValueError("The explanation has no rows, so there is nothing to plot.")
    return explanation


def push_units(form: TargetForm) -> str:
    """Return the units of a Shapley value, for an axis label."""
    return shorten(units_in_words(form), 35, 1)


def number_format_for(form: TargetForm, *sizes: float) -> NumberFormat:
    """Return the number format for a plot whose pushes have these sizes."""
    return NumberFormat.for_sizes(form.units == "probability", *sizes)

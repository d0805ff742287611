"""The waterfall of one row."""

from collections.abc import Hashable
from dataclasses import replace

from ..explainer import Explainer
from ..explanation.explanation import Explanation
from ..explanation.explanation_charts import row_chart
from .chart_drawing import draw
from .drawing import Axes
from .plot_inputs import Plottable, explanation_of


def _chosen_row(source: Plottable, row: int, row_id: Hashable) -> Explanation:
    """Return the explanation of the row with this id or, if that is None, of the row at this position."""
    if row_id is not None:
        if isinstance(source, Explainer):
            return source.sample(ids=[row_id])[0]
        return explanation_of(source).with_ids([row_id])[0]
    explanation = explanation_of(source)
    if not -len(explanation) <= row < len(explanation):
        raise ValueError(f"row is {row}, but there are {len(explanation):,} rows. Give a position, or id=.")
    return explanation[row]


def waterfall(
    source: Plottable, row: int = 0, target: Hashable | None = None, *, id: Hashable = None, ax: Axes | None = None
) -> Axes:
    """Plot one row's explanation, as steps from the base value through its Shapley values to what is expected.

    If the row's own target is a known amount or probability, a last grey step shows the residual.

    Args:
        source: A fitted Explainer, or an Explanation.
        row: The row's position. After a fit on Dask or in batches, it counts among those of `sample_ids_to_display`.
        target: The class to draw. By default, the "yes" of two classes. Of more, it is the row's own class, or its
            likeliest one if it has none.
        id: The row's id, instead of its position.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    chart, sentence = row_chart(_chosen_row(source, row, id), target)
    return draw(replace(chart, note=sentence), ax)

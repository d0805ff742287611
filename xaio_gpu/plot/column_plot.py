"""The picture of one column, as the report shows it."""

from collections.abc import Hashable

from ..backends import Hardware
from ..explainer import Explainer, fit_of
from ..report.findings import Findings
from ..report.fit_pictures import FitPictures
from ..report.model_report import ModelFindings
from ..tables.table import suggest_name
from .chart_drawing import draw
from .drawing import Axes
from .plot_inputs import Plottable, explanation_of, target_form_of


def column(source: Plottable, feature: Hashable, target: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the plain rate or average at each of a column's values, beside its effect with the other columns equal.

    An amount or a date is a curve above a histogram of the rows, and labels are bars. A timestamp that acts through its
    hour, weekday or month is drawn by the first of those.

    Args:
        source: A fitted Explainer. For an Explanation, the plain figure is the mean worth of its rows.
        feature: The name of a column. For an Explainer, it need not have an effect.
        target: The class to draw. By default, the "yes" of two classes, or the first of more.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    position = target_form_of(source).class_position(target)
    if isinstance(source, Explainer):
        names = [watched.coding.name for watched in fit_of(source).engine.watched]
    else:
        names = explanation_of(source).feature_names
    if feature not in names:
        raise ValueError(f"There is no feature {feature!r}. {suggest_name(feature, names, 'features')}")
    if not isinstance(source, Explainer):
        return draw(ModelFindings(source, is_anonymous=False).picture(position, feature), ax)
    hardware = Hardware(source.get_params()["backend"])
    pictures = FitPictures(Findings(fit_of(source), is_anonymous=False), {position: [feature]}, hardware)
    charts = pictures.of_column(position, feature, str(feature))
    if not charts:
        raise ValueError(f"{feature!r} has no effect, and a saved fit holds no outcomes to draw. Fit again.")
    return draw(charts[0], ax)

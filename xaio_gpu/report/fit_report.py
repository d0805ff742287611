"""The work of `Explainer.report`: checking its arguments, and picking the rows that the page shows."""

from collections.abc import Hashable, Sequence
from pathlib import Path

from ..engine.settings import ExplainerOptions
from ..explanation.explanation import Explanation
from ..explanation.row_explainer import RowExplainer
from ..files import writing
from ..models.comparison import Comparison
from ..tables.dask_frames import is_partitioned
from ..tables.frames import AnyTable
from .example_rows import example_rows
from .findings import Findings
from .pages.fit_page import FitPage
from .pages.row_section import MAX_ROWS, check_shown, checked_row_count, even_sample

MAX_DASK_ROWS = 10_000  # The page's rows are picked from so many at the start of a Dask DataFrame.


def _real_rows(
    explainer: RowExplainer,
    options: ExplainerOptions,
    ids: Sequence[Hashable] | None,
    df: AnyTable | None,
    size: int | None,
) -> Explanation:
    """Return the rows with these ids, or else a sample of `size`. They are from `df` if given, or else fitted rows."""
    size = size or min(explainer.fit.settings.display_size, MAX_ROWS)
    if df is None:
        return Explanation(explainer.sample(size) if ids is None else explainer.with_ids(ids))
    rows = df.head(MAX_DASK_ROWS, npartitions=-1) if is_partitioned(df) else df
    explanation = explainer.explain_in_memory(rows, options, None, check_feed=False)
    return even_sample(explanation, size) if ids is None else explanation.with_ids(ids)


def write_report(
    path: Path,
    explainer: RowExplainer,
    options: ExplainerOptions,
    *,
    ids: Sequence[Hashable] | None,
    df: AnyTable | None,
    rows: int | None,
    study: Comparison | None,
    source: str | None,
) -> None:
    """Write the report of a fit. The keyword arguments are those of `Explainer.report`."""
    writing.check_file(path, [], "`report`")
    size = checked_row_count(rows)
    is_anonymous = ids is None and df is None and rows is None
    shown = example_rows(explainer.fit) if is_anonymous else _real_rows(explainer, options, ids, df, size)
    check_shown(shown)
    FitPage(Findings(explainer.fit, is_anonymous), options.hardware, shown, df is not None, source, study).write(path)

"""The explaining of rows by one fit: its own rows or new ones, in memory or lazily on Dask."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..backends import Hardware, Runner
from ..common.progress import progress_bar
from ..counting.coded_rows import CodedRows
from ..counting.stratified_sample import rows_with_ids, sample_rows
from ..engine.settings import ExplainerOptions
from ..results import feed_check
from ..results.explained import PLAIN_NUMPY, ExplainedRows, names_index, positions_of
from ..results.fit_result import Fit
from ..results.new_rows import IdChoice, NewRows
from ..results.own_values import OwnValues
from ..tables.dask_frames import is_partitioned
from ..tables.frames import AnyTable
from ..tables.table import Table
from .explanation import Explanation, as_ids

if TYPE_CHECKING:
    from .lazy import LazyExplanation


@dataclass
class RowExplainer:
    """A fit, with caches of the costly results for its rows. The caches change no result."""

    fit: Fit
    backend_used: str  # the back end of the fit or, if that was loaded, of the latest `explain_new`
    own_values: OwnValues | None = None
    _samples: dict[int, CodedRows] = field(default_factory=dict)  # by size
    _all_rows: ExplainedRows | None = None

    def __getstate__(self) -> dict[str, object]:
        """Return a state without the caches, so that a pickle does not grow with the results that were read."""
        return {**vars(self), "_samples": {}, "_all_rows": None}

    def _explain_fitted_rows(self, rows: CodedRows, hardware: Hardware) -> ExplainedRows:
        return replace(ExplainedRows.of_fitted(self.fit.engine, rows, hardware), own_values=self.own_values)

    def _in_memory(self, hardware: Hardware) -> ExplainedRows | None:
        """Return the results of all the fit's explained rows, or None if those are on Dask."""
        rows = self.fit.require_fitted_rows().explained.data_in_memory
        engine = self.fit.engine
        cached = self._all_rows
        # Setting the wording or the reading replaces the engine, and so makes the cache stale.
        if rows and (cached is None or cached.fit_info is not engine.fit_info or cached.patterns.hardware != hardware):
            self._all_rows = self._explain_fitted_rows(rows, hardware)
        return self._all_rows

    def _on_dask(self, hardware: Hardware) -> "LazyExplanation":
        from .lazy import LazyExplanation

        return LazyExplanation.of_fitted(self.fit.require_fitted_rows().explained, self.fit.engine, hardware)

    def explain_fitted(self, hardware: Hardware) -> "Explanation | LazyExplanation":
        """Return the explanation of all the fit's explained rows."""
        explained = self._in_memory(hardware)
        return Explanation(explained) if explained else self._on_dask(hardware)

    def fitted_table(self, tabulate: Callable[[ExplainedRows], pd.DataFrame], hardware: Hardware) -> pd.DataFrame:
        """Return a table about the fit's explained rows. If they are on Dask, it is a Dask DataFrame."""
        explained = self._in_memory(hardware)
        return tabulate(explained) if explained else self._on_dask(hardware).table(tabulate)

    def fitted_array(self, build: Callable[[ExplainedRows], np.ndarray], hardware: Hardware) -> np.ndarray:
        """Return an array about the fit's explained rows. If they are on Dask, it is a Dask array."""
        explained = self._in_memory(hardware)
        return build(explained) if explained else self._on_dask(hardware).array(build)

    def sample(self, size: int | None = None, hardware: Hardware = PLAIN_NUMPY) -> ExplainedRows:
        """Return the results of `size` explained rows, stratified by class. The default is the display size."""
        size = size or self.fit.settings.display_size
        if size not in self._samples:
            fitted_rows = self.fit.require_fitted_rows()
            self._samples[size] = sample_rows(
                fitted_rows.explained, size, fitted_rows.fixed_point, all_records_if_few=True
            )
        return self._explain_fitted_rows(self._samples[size], hardware)

    def with_ids(self, ids: Sequence[Hashable], hardware: Hardware = PLAIN_NUMPY) -> ExplainedRows:
        """Return the results of the explained rows with these ids, in this order."""
        rows = self.fit.require_fitted_rows().explained
        in_memory = rows.data_in_memory or rows_with_ids(rows, names_index(as_ids(ids)))
        return self._explain_fitted_rows(in_memory.take(positions_of(in_memory.ids, as_ids(ids))), hardware)

    def _feed_check(self, check_feed: bool) -> feed_check.FeedCheck | None:
        return partial(feed_check.refuse_broken, self.fit) if check_feed else None

    def _explain_table(
        self, df: AnyTable, options: ExplainerOptions, id_col: IdChoice, check_feed: bool
    ) -> tuple[Explanation, str]:
        """Return the explanation of new rows that are not on Dask, and the name of the back end that made it."""
        new_rows = NewRows.of(Table.from_new_rows(df), self.fit.engine, id_col)
        with Runner(options.hardware) as runner, progress_bar("Explaining", options.verbose) as on_progress:
            explained = new_rows.explain(options.max_work, runner, on_progress, check=self._feed_check(check_feed))
        return Explanation(explained), runner.backend_used

    def explain_in_memory(
        self, df: AnyTable, options: ExplainerOptions, id_col: IdChoice, *, check_feed: bool
    ) -> Explanation:
        """Return the explanation of new rows in main memory or on a GPU, and leave `backend_used` as it is."""
        explanation, _ = self._explain_table(df, options, id_col, check_feed)
        return explanation

    def explain_new(
        self, df: AnyTable, options: ExplainerOptions, id_col: IdChoice, *, check_feed: bool
    ) -> "Explanation | LazyExplanation":
        """Return the result of `Explainer.explain(df)`. It is lazy if the rows are on Dask."""
        if is_partitioned(df):
            from .lazy import LazyExplanation

            check = self._feed_check(check_feed)
            return LazyExplanation.of_new(df, self.fit.engine, options.max_work, options.hardware, id_col, check)
        explanation, backend_used = self._explain_table(df, options, id_col, check_feed)
        if self.fit.fitted_rows is None:
            self.backend_used = backend_used
        return explanation

    def check_feed(self, parts: Iterable[AnyTable], hardware: Hardware) -> None:
        """Raise BrokenFeedError if the new rows of all these tables, taken together, are broken."""
        with Runner(hardware) as runner:
            counts = [NewRows.of(Table(part), self.fit.engine).count_feed(runner) for part in parts]
        feed_check.refuse_broken(self.fit, feed_check.merge(counts))

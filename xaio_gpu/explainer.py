"""The Explainer: how to fit one, and its results."""

import copy
import html
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self, overload

import numpy as np
import pandas as pd

from . import storage
from .analyses import drift
from .analyses.segments import segment_table
from .backends import Hardware, Runner
from .common.options import Option, OptionError, one_of, positive
from .common.progress import progress
from .counting.coded_rows import Rows
from .counting.stratified_sample import rows_with_ids, sample_rows
from .encoding.codebook import Coding
from .encoding.roles import Bins, Groups, Names, assign_roles
from .encoding.target_form import TARGET_TYPES, TargetForm
from .engine.settings import Settings
from .engine.table_engine import TableHistory
from .explanation.explanation import NO_TABLES, Explanation, as_ids, explained_of
from .explanation.levels import Detail, Levels, fitted_levels
from .files import writing
from .fit import fit, open_source
from .parameters import Checked, Parameters
from .reasons.wording import as_table, check_wording, read_wording
from .report import xaioweb
from .report.example_rows import example_rows
from .report.findings import Story
from .report.pages.fit_page import Report
from .report.pages.row_section import MOST_ROWS, even_sample
from .results import drift_counts, feed_check
from .results.explained import Explained, names_index, places_of
from .results.fit_result import Fit, Population
from .results.global_tables import interaction_table
from .results.new_rows import IdChoice, NewRows
from .selection.preparation import preparation_table
from .shapley import lide_limits
from .surrogate.significance import USUAL_RISK
from .tables import separate_target
from .tables.table import AnyTable, Table, is_partitioned
from .text.spelling import Reading, Said

if TYPE_CHECKING:
    from .explanation.lazy import LazyExplanation
    from .models.study import Study

NEGLIGIBLE = 0.1  # of the largest importance, for a feature that does not beat chance
GLOBAL_TABLES = (
    "top_features",
    "top_features_by_target",
    "global_explainability",
    "global_target_explainability",
    "global_target_feature_value_explainability",
    "global_frequency_feature_value",
)


class NotFittedError(ValueError, AttributeError):
    """A result was read before `fit`, or needs rows that a loaded explainer does not have."""


class Partitioned(Protocol):
    """How a type checker knows a Dask DataFrame."""

    @property
    def npartitions(self) -> int: ...


@dataclass
class _State:
    """One fit, and what was costly to work out from it."""

    fit: Fit
    backend_used: str
    chance_level: pd.DataFrame | None = None
    samples: dict[int, Rows] = field(default_factory=dict)  # by size
    all_rows: Explained | None = None  # the explained ones, if they are in main memory

    @property
    def population(self) -> Population:
        if self.fit.population is None:
            raise NotFittedError(
                "A saved file holds no rows, so a loaded explainer lacks this. Call explain(df) instead."
            )
        return self.fit.population

    def _usual_chance(self) -> pd.DataFrame | None:
        findings = self.fit.trust.findings
        return self.fit.overall.chance_level(findings, USUAL_RISK) if findings else None

    def story(self, *, is_anonymous: bool = True) -> Story:
        """By the latest chance level, or else the usual one."""
        return Story(self.fit, self._usual_chance() if self.chance_level is None else self.chance_level, is_anonymous)

    def _idle_columns(self) -> list[Hashable]:
        """Return the columns of the features that tell no more than chance, and carry no other's credit."""
        sizes = self.fit.overall.summary.mean_size.mean(axis=0)
        doubtful = Story(self.fit, self._usual_chance()).doubtful
        pairs = zip(self.fit.history.codebook, sizes, strict=True)
        idle = [coding for coding, size in pairs if coding.name in doubtful and size <= NEGLIGIBLE * sizes.max()]
        return [part.name for coding in idle for part in (coding, *coding.members)]

    def check_feed(self, tally: feed_check.Tally) -> None:
        idle = self.fit.history.idle_columns
        feed_check.refuse_broken([column for column in tally if column.name not in idle], self._idle_columns)

    def explained(self, hardware: Hardware) -> Explained | None:
        """Return the results of all the explained rows, unless those are on Dask."""
        rows = self.population.explained.held
        history = self.fit.history
        if rows and (self.all_rows is None or self.all_rows.origin is not history.origin):
            with Runner(hardware) as runner:
                self.all_rows = Explained.of_fitted(history, rows, runner.host)
        return self.all_rows

    def sample(self, size: int) -> Explained:
        if size not in self.samples:
            population = self.population
            self.samples[size] = sample_rows(population.explained, size, population.fixed, all_lines_if_few=True)
        return Explained.of_fitted(self.fit.history, self.samples[size])


def _with_target(df: AnyTable, y: AnyTable) -> tuple[AnyTable, Table, Names]:
    """The data, its table (of no rows, for Dask), and the names that `y` has there."""
    if is_partitioned(df):
        df, names = separate_target.with_partitioned_target(df, y)
        return df, Table.of(df), names
    return df, *separate_target.with_target(df, y)


class Explainer(Parameters):
    """Says how much each feature pushed each row's target, with exact Shapley values, from the data alone.

    Every table and array is built anew when it is read, so it is yours to change. After a fit of a Dask DataFrame,
    those with a line per row are lazy: Dask DataFrames and arrays.

    Args:
        importance_engine: "direct" says what moves the target, other columns being equal. "smoothed" says what goes
            with it, so a proxy shares its driver's credit. "LIDE" gives XAIoGraphs' numbers.
        destination_path: A folder to which `fit` writes the files for XAIoGraphs' viewer. By default, nothing.
        number_of_features: The most features to explain. By default, every column that adds something; under LIDE,
            8, and at most 24.
        verbose: Above 0, show progress bars on standard error.
        link: The scale on which effects add up: "identity", "logit", "log", or "auto" to go by the target.
        backend: "cuda", "cpu", "numpy", or "auto": a working GPU where it should pay, and else "cpu". If the GPU
            fails, "auto" warns and goes on on the CPU, with the same results.
        threads: For the "cpu" back end. By default, all cores.
        memory_budget: Bytes of working memory for LIDE's solver. By default 512 MiB, or half the GPU's free memory.
        max_work: Refuse a LIDE fit that may need more worths than this.

    Example:
        >>> from xaio_gpu.datasets import load_titanic_discretized
        >>> df, feature_cols, target_cols, _, _ = load_titanic_discretized()
        >>> explainer = Explainer().fit(df, feature_cols, target_cols)
        >>> explainer.explain().shape
        (1309, 8, 2)
    """

    _state: _State | None = None

    def fit(
        self,
        df: AnyTable,
        feature_cols: Names | AnyTable | None = None,
        target_cols: Names | None = None,
        num_samples_local_expl: int = 100,
        num_samples_global_expl: int | None = None,
        batch_size_expl: int | None = None,
        train_stratify: bool = True,
        *,
        y: AnyTable | None = None,
        id_col: Hashable | None = None,
        count_col: Hashable | None = None,
        weight_col: Hashable | None = None,
        target_type: str = "auto",
        always_include: Names | None = None,
        bins: Bins = None,
        groups: Groups = None,
        spelling: Said = None,
    ) -> Self:
        """Prepare the columns, select features and explain every row. If this fails, the earlier fit stays.

        Args:
            df: A pandas, Polars, cuDF or Dask DataFrame, a PyArrow Table, a NumPy or CuPy array, or a dict of
                columns. It is not changed.
            feature_cols: The candidate features; by default, every column that has no other part. Without
                `target_cols`, this place may hold `y` instead, as in `fit(X, y)`.
            target_cols: One column of labels, probabilities or amounts; or one column per class.
            num_samples_local_expl: The length of `sample_ids_to_display`.
            num_samples_global_expl: Explain only a sample of this many rows. The cohorts still use every row.
            batch_size_expl: Accepted for programs written for XAIoGraphs; `memory_budget` sizes the batches.
            train_stratify: Likewise accepted; samples always keep the classes' ratios.
            y: The target itself, in place of `target_cols`: an array, a Series or a list, matched by position.
            id_col: The column that names the rows. By default `id` if there is one, else the index.
            count_col: How many rows each line of an aggregated table stands for.
            weight_col: Survey or sampling weights. They change the means, and not the amount of evidence.
            target_type: How to read one target column: "classes", "probability", "numeric", or "auto".
            always_include: Features to select whatever their rank. They count toward `number_of_features`.
            bins: By default, the engine chooses the bins of a column of many numbers. A count gives each that many
                quantile bins, and False leaves all columns as they are. Or a dict that gives some columns a count, a
                list of edges, or False; its key None stands for the rest.
            groups: Columns to explain as one feature, by that feature's name: `{"address": ["city", "zip"]}`.
            spelling: How text is written, where it does not show: `{"decimal": ",", "dates": "day-first"}`. The other
                keys are `years_from`, `missing` and `keep_case`.
        """
        options = self._checked()
        settings = _settings(options, target_type, num_samples_global_expl, num_samples_local_expl)
        table = Table.of(df)
        if not is_partitioned(df):
            table.check_rows()
        if y is None and target_cols is None and separate_target.is_target(feature_cols, table):
            y, feature_cols = feature_cols, None
        if y is not None and target_cols is not None:
            raise ValueError("Both y and target_cols are given. Give one of them.")
        if y is not None:
            df, table, target_cols = _with_target(df, y)
        columns = {"id_col": id_col, "count_col": count_col, "weight_col": weight_col}
        roles = assign_roles(
            table,
            feature_cols,
            target_cols,
            **columns,
            forced=always_include,
            bins=bins,
            groups=groups,
            spelling=spelling,
        )
        lide_limits.check_width(
            options.number_of_features, roles.candidates, len(roles.forced), in_one_game=not settings.learns
        )
        if options.destination:
            writing.check_folder(options.destination, "destination_path")

        with Runner(options.hardware) as runner:
            source = open_source(df, table, roles, options.hardware, runner)
            fitted = fit(source, roles, settings, runner, options.verbose)
        if self._state:
            fitted = fitted.with_history(wording=self._state.fit.history.wording)
        state = _State(fitted, fitted.backend)
        if options.destination:
            xaioweb.write(options.destination, fitted, state.sample(settings.display_size))
        self._state = state
        return self

    def _fitted(self, wanted: str) -> _State:
        if self._state is None:
            raise NotFittedError(f"{wanted} is not available yet. Call fit() first.")
        return self._state

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def _repr_html_(self) -> str:
        if self._state is None:
            return f"<p><b>Explainer, not fitted</b></p><pre>{html.escape(repr(self))}</pre>"
        fitted = self._state.fit
        title = (
            f"Explainer of {fitted.history.target.title(None)}: {fitted.history.rows:,} rows, "
            f"{fitted.settings.engine} engine, {self.backend_used} back end"
        )
        story = self._state.story()
        ranking = self.global_explainability.to_html(index=False)
        body = ranking if story.has_findings else f"<p>{html.escape(story.nothing_found())}</p>"
        return f"<p><b>{html.escape(title)}</b></p>{body}"

    def _lazily(
        self, df: AnyTable | None, id_col: IdChoice = None, check: feed_check.Check | None = None
    ) -> "LazyExplanation":
        """Of new rows on Dask or, without any, of the fitted ones."""
        from .explanation.lazy import LazyExplanation

        options = self._checked()
        state = self._fitted("explain()")
        if df is not None:
            return LazyExplanation(df, state.fit.history, options.max_work, options.hardware, id_col, check)
        return LazyExplanation.of_fitted(state.population.explained, state.fit.history, options.hardware)

    @overload
    def explain(self, df: None = None) -> Explanation: ...
    @overload
    def explain(self, df: Partitioned, *, id_col: IdChoice = None, check_feed: bool = True) -> "LazyExplanation": ...  # type: ignore[overload-overlap]
    @overload
    def explain(self, df: object, *, id_col: IdChoice = None, check_feed: bool = True) -> Explanation: ...
    def explain(
        self, df: object = None, *, id_col: IdChoice = None, check_feed: bool = True
    ) -> "Explanation | LazyExplanation":
        """The Shapley values of the fit's explained rows, or of new ones. Safe to call from several threads.

        Args:
            df: New rows, in any table that `fit` takes, or one row as a dict. The explained features are found by name,
                and get the fit's bins. The target is optional; with it come residuals.
            id_col: The column that names them, if not the fit's; or False for the index.
            check_feed: Raise BrokenFeedError, a ValueError, if a column that matters is missing, unseen, out of range
                or one constant in nearly all rows. Odd rows are flagged in the reason codes either way.

        Returns:
            An Explanation; or, for rows on Dask, a LazyExplanation.
        """
        state = self._fitted("explain()")
        if df is None:
            explained = state.explained(self._checked().hardware)
            return Explanation(explained) if explained else self._lazily(None)
        check = state.check_feed if check_feed else None
        if is_partitioned(df):
            return self._lazily(df, id_col, check)
        options = self._checked()
        new_rows = NewRows.of(Table.of_new_rows(df), state.fit.history, id_col)
        with Runner(options.hardware) as runner, progress("Explaining", options.verbose) as advance:
            explained = new_rows.explain(options.max_work, runner, advance, check=check)
        if state.fit.population is None:
            state.backend_used = runner.used
        return Explanation(explained)

    def check_feed(self, parts: Iterable[AnyTable]) -> None:
        """The check that `explain` makes, of a feed that comes as several tables. Raises BrokenFeedError."""
        state = self._fitted("check_feed()")
        with Runner(self._checked().hardware) as runner:
            tallies = [NewRows.of(Table(part), state.fit.history).tally(runner) for part in parts]
        state.check_feed(feed_check.merge(tallies))

    def segments(
        self,
        target: Hashable | None = None,
        *,
        direction: str = "both",
        max_conditions: int = 3,
        min_rows: int = 20,
        top: int = 10,
    ) -> pd.DataFrame:
        """The combinations of the leading features' values whose target differs most from the rest.

        Each is found on half of the fitted rows and confirmed on the others, and adds something to its parents and to
        those above it. Pure noise gives an empty table.

        Args:
            target: The class. By default the "yes" of two, or all of three or more.
            direction: "high", "low" or "both".
            max_conditions: The most features in a segment.
            min_rows: The fewest rows in a segment.
            top: The most segments.

        Returns:
            conditions (a dict from feature to its value, or to a pandas Interval), rows, share, mean, lift (the mean
            over the overall one), low and high (its 95% interval), overall, measured_rows, is_cautious, plain_mean,
            target (the class), units, and in words title, where and description.
        """
        state = self._fitted("segments()")
        if state.fit.population is None:
            raise NotFittedError(
                "A saved file holds no row's target, so a loaded explainer has no segments. Fit again."
            )
        wish = segment_table.Wish.of(direction, max_conditions, min_rows, top, segment_table.most_searched(state.fit))
        return segment_table.find_segments(state.fit, state.population, target, wish)

    def drift(self, df: AnyTable, target: Hashable | None = None) -> pd.DataFrame:
        """How each explained feature's new rows differ from the fitted ones, the worst first. They need no target.

        Args:
            df: New rows, in any table that `fit` takes, or an iterator of such tables. A broken feed is described,
                not refused.
            target: The class whose worth is followed. By default the "yes" of two, or else the one that moved most.

        Returns:
            feature, psi, worth_shift (how far the shift moved the mean worth), the shares that are missing, unseen and
            out_of_range, drifted, rows, target and description.
        """
        fitted = self._fitted("drift()").fit
        hardware = self._checked().hardware
        segment_table.class_place(fitted.history.target, target)
        if is_partitioned(df):
            from .explanation.lazy import drift_tally

            return drift.drift_table(fitted, drift_tally(df, fitted.history, hardware), target)
        tally = None
        with Runner(hardware) as runner:
            for part in df if isinstance(df, Iterator) else [df]:
                history = self._fitted("drift()").fit.history  # Whoever makes the parts may set how they are read.
                tally = drift_counts.merge(
                    [tally, NewRows.of(Table.of_new_rows(part), history, id_choice=False).drift(runner)]
                )
        return drift.drift_table(fitted, tally, target)

    def sample(self, size: int | None = None, *, ids: Sequence[Hashable] | None = None) -> Explanation:
        """The explanation of some of the explained rows, in main memory even after a fit on Dask.

        Args:
            size: How many, in the classes' ratios. By default, those of `sample_ids_to_display`.
            ids: Take the rows with these ids instead, in this order.
        """
        state = self._fitted("sample()")
        if ids is None:
            return Explanation(
                state.sample(state.fit.settings.display_size if size is None else positive("size", size))
            )
        rows = state.population.explained
        found = rows.held or rows_with_ids(rows, names_index(as_ids(ids)))
        places = places_of(found.ids, as_ids(ids))
        return Explanation(Explained.of_fitted(state.fit.history, found.take(places)))

    def save(self, path: str | os.PathLike) -> None:
        """Write the codebook, the tables and the settings to one file, in one step.

        It holds no ids and no pickle, and by default no row's target. But a LIDE fit, and that of a formula's complete
        table, give every pattern's own target: guard such a file as you would the data.
        """
        storage.save(self._fitted("save()").fit, path)

    @classmethod
    def load(cls, path: str | os.PathLike, **options: str | float | None) -> Self:
        """An explainer that gives the saved one's global tables, and explains new rows as it did, bit for bit.

        Loading does not start CUDA, so a server may load and then fork.

        Args:
            path: A file that `save` wrote, on any machine.
            options: For this machine, as in the constructor: backend, threads, memory_budget, max_work, verbose.
        """
        fitted = storage.load(path)
        settings = fitted.settings
        explainer = cls(
            settings.engine, None, settings.number_of_features, link=settings.link, max_work=settings.max_work
        )
        backend = explainer.set_params(**options)._checked().hardware.backend
        explainer._state = _State(fitted, "cpu" if backend == "auto" else backend)
        return explainer

    def chance_level(self, n_shuffles: int = 19, seed: int = 0) -> pd.DataFrame:
        """Whether each feature's importance means anything, after a search through all the columns and their edges.

        Args:
            n_shuffles: Sets the risk: a table of pure noise has any finding at most 1 time in n_shuffles + 1.
            seed: Has no effect, since nothing is drawn at random.

        Returns:
            feature, importance, chance_level, above_chance. The chance level is about the importance that noise could
            reach in that feature's place.
        """
        state = self._fitted("chance_level()")
        risk = 1 / (positive("n_shuffles", n_shuffles) + 1)
        findings = state.fit.trust.findings
        if findings is None:
            raise NotFittedError("A file of format 1 holds no chance level. Fit again, and save that.")
        state.chance_level = state.fit.overall.chance_level(findings, risk)
        return state.chance_level.copy()

    @property
    def fidelity(self) -> float:
        """The share of the target's variance that the worths explain (R²), on rows that the fit's choices never saw.

        The first reading learns again up to three times. It is NaN after loading a file of format 1.
        """
        return float(self._fitted("fidelity").fit.trust.fidelity.r2)

    @property
    def fidelities(self) -> dict[str, float]:
        """`fidelity` as "r2", beside any of "deviance_explained" and "auc" that suit the target."""
        measures = self._fitted("fidelities").fit.trust.fidelity._asdict()
        return {name: float(value) for name, value in measures.items() if name == "r2" or value == value}

    @property
    def interactions(self) -> pd.DataFrame:
        """feature_1, feature_2, importance, rank: the pairs that act together, by their mean |interaction value|."""
        history = self._fitted("interactions").fit.history
        if not isinstance(history, TableHistory):
            raise NotFittedError(NO_TABLES)
        return interaction_table(history)

    @property
    def families(self) -> list[list[Hashable]]:
        """The sets of explained features that are near copies of each other, and so share their credit."""
        return self._fitted("families").story().families

    def _real_rows(self, ids: Sequence[Hashable] | None, df: AnyTable | None, size: int | None) -> Explanation:
        size = size or min(self._fitted("report()").fit.settings.display_size, MOST_ROWS)
        if df is None:
            return self.sample(size, ids=ids)
        rows: object = df.head(10_000, npartitions=-1) if is_partitioned(df) else df
        explanation = self.explain(rows, check_feed=False)
        return even_sample(explanation, size) if ids is None else explanation.with_ids(ids)

    def report(
        self,
        path: str | os.PathLike,
        ids: Sequence[Hashable] | None = None,
        *,
        df: AnyTable | None = None,
        rows: int | None = None,
        study: "Study | None" = None,
        source: str | None = None,
    ) -> None:
        """Write one self-contained HTML page that explains the fit to a reader who does not know Shapley values.

        It tests the features against chance, as `chance_level()` does, unless that has been called already. It
        shows anonymous examples, unless `ids`, `df` or `rows` asks for real rows, with their ids and outcomes.

        Args:
            path: The file to write.
            ids: The real rows to show, at most 1,000.
            df: New rows to show, or an even sample of them. A loaded explainer has no other real ones. Of a Dask
                DataFrame, the first 10,000 are used.
            rows: How many real rows to show, at most 1,000, in the classes' ratios.
            study: What `compare_importances` returned, to show first.
            source: Names the data, for the page's record.
        """
        state = self._fitted("report()")
        writing.check_file(Path(path), [], "`report`")
        if rows is not None and positive("rows", rows) > MOST_ROWS:
            raise ValueError(f"rows is {rows:,}, and a report shows at most {MOST_ROWS:,}. Give fewer.")
        are_real = not (ids is None and df is None and rows is None)
        shown = self._real_rows(ids, df, rows) if are_real else example_rows(state.fit)
        if len(shown) > MOST_ROWS:
            raise OptionError(
                Option("ids"), f" names {len(shown):,} rows, and a report shows at most {MOST_ROWS:,}. Give fewer."
            )
        if state.chance_level is None and state.fit.trust.findings:
            self.chance_level()
        Report(state.story(is_anonymous=not are_real), shown, df is not None, source, study).write(Path(path))

    @property
    def backend_used(self) -> str:
        """The back end that solved the fit, or a loaded explainer's latest rows: "cuda", "cpu" or "numpy"."""
        return self._fitted("backend_used").backend_used

    @property
    def target(self) -> TargetForm:
        """What is explained: its kind, its columns, its classes, and their titles."""
        return copy.deepcopy(self._fitted("target").fit.history.target)

    @property
    def codebook(self) -> list[Coding]:
        """For each explained feature, best first, how its values are coded: its labels, and any edges."""
        return [coding.copy() for coding in self._fitted("codebook").fit.history.codebook]

    @property
    def id_column(self) -> Hashable | None:
        """The column that named the fitted rows, if one did."""
        return self._fitted("id_column").fit.history.id_name

    @property
    def count_column(self) -> Hashable | None:
        """The column that said how many rows each line stood for, if one did."""
        return self._fitted("count_column").fit.history.count_name

    @property
    def reading(self) -> Reading:
        """How text in new rows is read: as that of the fitted table or file was written. `save` keeps it."""
        return copy.deepcopy(self._fitted("reading").fit.history.reading)

    @reading.setter
    def reading(self, reading: Reading) -> None:
        state = self._fitted("reading")
        if reading != state.fit.history.reading:
            state.fit = state.fit.with_history(reading=copy.deepcopy(reading))

    @property
    def fit_id(self) -> str:
        """Names the fit in its reason codes and its saved file. Equal fits have one id, on any machine."""
        return self._fitted("fit_id").fit.history.origin.fit_id

    @property
    def holds_targets(self) -> bool:
        """Whether a saved file would hold every pattern's own target: for LIDE, a formula, or format 1."""
        return self._fitted("holds_targets").fit.history.holds_targets

    @property
    def wording(self) -> pd.DataFrame | None:
        """feature, direction, value, target, code, text: the approved wording of reasons, if there is any.

        Set it to a table, a file's path or None. `save` keeps it, and so does the next `fit`.
        """
        phrases = self._fitted("wording").fit.history.wording
        return as_table(phrases) if phrases else None

    @wording.setter
    def wording(self, source: AnyTable | str | os.PathLike | None) -> None:
        state = self._fitted("wording")
        history = state.fit.history
        phrases = () if source is None else read_wording(source)
        check_wording(phrases, history.codebook, history.target, history.columns)
        state.fit = state.fit.with_history(wording=phrases)

    @property
    def latest_chance_level(self) -> pd.DataFrame | None:
        """What `chance_level()` last returned for this fit, if it has been called."""
        table = self._fitted("latest_chance_level").chance_level
        return None if table is None else table.copy()

    def levels(self, target: Hashable | None = None) -> dict[Hashable, Levels]:
        """Each feature's values with their rows and mean importance, most important feature first.

        Beyond ten, those that push the class `target` alike are merged.
        """
        fitted = self._fitted("levels()").fit
        return fitted_levels(fitted, fitted.history.target.place(target), Detail())

    @property
    def preparation(self) -> pd.DataFrame:
        """column, role, action, levels, detail: what happened to each column of the table."""
        return preparation_table(self._fitted("preparation").fit.preparation)

    @property
    def top_features(self) -> pd.DataFrame:
        """feature, rank: all candidates, best first: by what each adds or, under LIDE, by its distances."""
        return self._fitted("top_features").fit.overall.top_features()

    @property
    def top_features_by_target(self) -> pd.DataFrame:
        """target, feature, distance: how well each candidate tells each class from the rest."""
        return self._fitted("top_features_by_target").fit.overall.top_features_by_target()

    @property
    def global_explainability(self) -> pd.DataFrame:
        """feature, importance, rank: the mean |importance| over rows and classes."""
        return self._fitted("global_explainability").fit.overall.explainability()

    @property
    def global_target_explainability(self) -> pd.DataFrame:
        """target, feature, importance, rank: the mean |importance| over rows."""
        return self._fitted("global_target_explainability").fit.overall.target_explainability()

    @property
    def global_target_feature_value_explainability(self) -> pd.DataFrame:
        """target, feature_value, importance, rank: the signed mean over the rows with that value."""
        return self._fitted("global_target_feature_value_explainability").fit.overall.feature_value_explainability()

    @property
    def global_frequency_feature_value(self) -> pd.DataFrame:
        """feature_value, frequency: the explained rows with that value."""
        return self._fitted("global_frequency_feature_value").fit.overall.frequency()

    def _per_row(self, state: _State, tabulate: Callable[[Explained], pd.DataFrame]) -> pd.DataFrame:
        explained = state.explained(self._checked().hardware)
        return tabulate(explained) if explained else self._lazily(None).table(tabulate)

    @property
    def local_feature_value_explainability(self) -> pd.DataFrame:
        """id, feature_value, importance, rank: one line per row and feature, for the row's winner."""
        state = self._fitted("local_feature_value_explainability")
        return self._per_row(state, state.fit.local.feature_value_explainability)

    @property
    def local_reliability(self) -> pd.DataFrame:
        """id, target, reliability: each row's winner, and 1 − |residual| for it."""
        state = self._fitted("local_reliability")
        return self._per_row(state, state.fit.local.reliability)

    @property
    def importance_values(self) -> np.ndarray:
        """(rows, features, targets) The Shapley value; under LIDE, plus an even share of the residual."""
        state = self._fitted("importance_values")
        build = state.fit.local.importance_values
        explained = state.explained(self._checked().hardware)
        return build(explained) if explained else self._lazily(None).array(build)

    @property
    def sample_ids_to_display(self) -> pd.Series:
        """The ids of `num_samples_local_expl` explained rows, in the classes' ratios."""
        state = self._fitted("sample_ids_to_display")
        return pd.Series(state.sample(state.fit.settings.display_size).rows.ids, name="id", copy=True)


def _settings(options: Checked, target_type: str, sample_size: int | None, display_size: int) -> Settings:
    return Settings(
        engine=options.engine,
        number_of_features=options.number_of_features,
        target_type=one_of("target_type", target_type, TARGET_TYPES),
        sample_size=None if sample_size is None else positive("num_samples_global_expl", sample_size),
        display_size=positive("num_samples_local_expl", display_size),
        max_work=options.max_work,
        link=options.link,
    )


def story_of(explainer: Explainer) -> Story:
    """Its findings in words, for its own user."""
    return explainer._fitted("The summary").story(is_anonymous=False)


class DriftWatch:
    """The drift of the new rows that an explainer explains, at little cost beyond that."""

    def __init__(self, explainer: Explainer) -> None:
        self._fit = explainer._fitted("drift()").fit
        self._tally: drift_counts.Tally | None = None

    def add(self, explanation: Explanation) -> None:
        """Take in some more rows."""
        explained = explained_of(explanation)
        if explained.arrival is None or explained.arrival.as_fitted is None:  # It has no rows.
            return
        codes = explained.patterns.codes
        tally = drift_counts.tally(
            explained.codebook,
            explained.rows,
            codes,
            explained.arrival.as_fitted,
            explained.arrival.states,
            explained.arrival.features,
        )
        self._tally = drift_counts.merge([self._tally, tally])

    def table(self) -> pd.DataFrame | None:
        """As `Explainer.drift` gives it. None if there were no rows."""
        return self._tally and drift.drift_table(self._fit, self._tally, None)

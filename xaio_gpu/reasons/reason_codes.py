"""The table of reason codes.

Building text is slow, so it is done once for each case, whose rows share it. Only where the reasons quote the rows' raw
values is each row a case by itself.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from ..backends import Backend, Runner
from ..backends.arrays import Codes
from ..backends.reason_operations import NO_CLASS, CitedReasons, RankingRule
from ..backends.text_joining import TEXT
from ..files.chunks import unpacked
from ..results.explained import ExplainedRows
from ..tables.column_forms import object_array
from ..tables.result_frames import FinishedColumn, finished_column, frame_of, shared_index
from .cases import Cases
from .citing import ReasonOptions, negligible_push, ranking_of, strongest_reasons
from .distinct import map_distinct
from .explained_class import classes_to_explain
from .flags import flag_rows
from .phrases import Phraser, WordedReasons
from .reason_lists import reasons_as_json
from .sentences import SentenceBuilder
from .unaccounted import find_unaccounted

CASES_AT_A_TIME = 2**14
CASES_PER_WRITTEN_TABLE = 2**15
NUMPY_COST_PER_CASE = 1000  # in the elements that NumPy would process in the time that Arrow takes for a case's text
BLANK_SENTENCE = "No verdict: the row is blank."
NO_DECISION_SENTENCE = "No verdict: the row has no decision to explain."

Cells: TypeAlias = pa.Array | np.ndarray
"""One column's cells for a batch of cases: in Arrow or in NumPy."""


class _Preambles(NamedTuple):
    """What goes before each row's sentence, or in its place if the row gets no verdict."""

    positions: np.ndarray  # [row]: a position in `texts`
    texts: list[str]  # The first is empty.


@dataclass(frozen=True)
class _ReasonBuilder:
    """The maker of the reasons' texts, for one explanation and one set of options."""

    explained: ExplainedRows
    options: ReasonOptions
    ranking: RankingRule
    phraser: Phraser
    sentence_builder: SentenceBuilder
    to_write: bool  # whether the table is for a file, so that its text stays in Arrow arrays

    @classmethod
    def of(cls, explained: ExplainedRows, options: ReasonOptions, *, to_write: bool) -> "_ReasonBuilder":
        ranking = ranking_of(explained, options)
        cites_all = ranking.candidates.size == np.count_nonzero(explained.is_used)
        deviation = explained.fit_info.mean_deviation
        sentence_builder = SentenceBuilder.of(explained.target, explained.base_values, deviation, cites_all=cites_all)
        return cls(explained, options, ranking, Phraser.of(explained, options), sentence_builder, to_write)

    @property
    def has_case_per_row(self) -> bool:
        """Whether the texts hold the rows' raw values, so that the rows of a pattern cannot share them."""
        return self.options.flat or self.phraser.needs_raw_values

    @property
    def most_cases(self) -> int:
        """About how many cases there may be: the number of patterns, or of rows."""
        records = self.explained.rows.records
        return records if self.has_case_per_row else min(records, self.explained.patterns.size)

    def _flat_cells(self, rows: np.ndarray, cited: CitedReasons, worded: WordedReasons) -> dict[str, Cells]:
        """Return the columns `reason_1_feature`, `reason_1_value` and so on."""
        names = self.explained.feature_names
        features = pa.array(
            [None if words.feature < 0 else str(names[words.feature]) for words in worded.distinct], TEXT
        )
        codes = pa.array([words.code for words in worded.distinct], TEXT)
        texts = pa.array([words.text for words in worded.distinct], TEXT)
        raw_values = self.phraser.raw_values(rows, cited.features, self.ranking.features[self.ranking.candidates])
        cells = {}
        for rank, positions in enumerate(worded.positions):
            cells[f"reason_{rank + 1}_feature"] = features.take(positions)
            cells[f"reason_{rank + 1}_value"] = pa.array(raw_values[rank], TEXT)
            cells[f"reason_{rank + 1}_push"] = cited.pushes[rank]
            cells[f"reason_{rank + 1}_code"] = codes.take(positions)
            cells[f"reason_{rank + 1}_text"] = texts.take(positions)
        return cells

    def _agreeing_reasons(
        self, values: np.ndarray, codes: np.ndarray, is_higher: np.ndarray, backend: Backend
    ) -> CitedReasons:
        """Return the strongest reasons that push up in the cases that are higher, and down in the others."""
        signs = 2.0 * is_higher - 1
        ranking = RankingRule(self.ranking.features, 1, negligible_push(self.explained.target))
        cited = strongest_reasons(values * signs, codes, ranking, self.options.max_in_sentence, backend)
        return CitedReasons(cited.features, cited.codes, cited.pushes * signs)

    def _total_sizes(self, values: np.ndarray) -> np.ndarray:
        """Return each case's sum of absolute values[line, case], added in the order of all the features."""
        sizes = np.zeros((values.shape[1], len(self.explained.codebook)))
        sizes[:, self.explained.patterns.solved_features] = np.abs(values.T)
        return np.add.reduce(sizes, axis=1)

    def cells(self, cases: Cases, preambles: _Preambles, backend: Backend, block: slice) -> dict[str, Cells]:
        """Solve a block of cases, and return its columns of text and any flat ones, by name.

        With both directions, the list ranks the reasons by size, and the sentence cites only those that push the way
        the worth lies from the base value. With one direction, the sentence cites the start of the list.
        """
        explained = self.explained
        options = self.options
        values, codes = cases.solve(block)
        classes = cases.classes[block]
        worths = cases.worths[block]
        rows = np.arange(block.start, block.stop) if cases.rows is None else cases.rows[block]
        listed = strongest_reasons(values, codes, self.ranking, options.max_listed, backend)
        has_direction = options.direction != "both"
        if has_direction:
            in_sentence = CitedReasons(*(array[: options.max_in_sentence] for array in listed))
        else:
            in_sentence = self._agreeing_reasons(values, codes, worths >= explained.base_values[classes], backend)
        in_sentence = self.sentence_builder.without_zero_pushes(in_sentence, classes)

        word = partial(self.phraser.word, rows, classes)
        has_approved_wording = bool(self.phraser.phrasebook.phrases)
        needs_words = has_approved_wording or options.flat or options.strict
        listed_words = word(listed, negligible_push(explained.target)) if needs_words else None
        sentence_words = listed_words if listed_words and has_direction else word(in_sentence, 0.0)
        json_words = listed_words if has_approved_wording else None
        json_lists = reasons_as_json(listed, self._total_sizes(values), explained.feature_names, json_words, backend)
        openings = map_distinct(preambles.texts.__getitem__, preambles.positions[rows])
        sentences = self.sentence_builder.sentences(
            classes, worths, in_sentence, sentence_words, openings, backend, always_cite=has_direction
        )
        flat_cells = self._flat_cells(rows, listed, listed_words) if options.flat and listed_words else {}
        if not self.to_write:
            json_lists, sentences = (texts.to_numpy(zero_copy_only=False) for texts in (json_lists, sentences))
        return {"REASON_CODE": json_lists, "sentence": sentences, **flat_cells}


def _find_preambles(
    builder: SentenceBuilder, classes: np.ndarray, is_blank: np.ndarray, unaccounted: tuple[np.ndarray, np.ndarray]
) -> _Preambles:
    """Return why each row has no verdict, or else any disclaimer of it. `unaccounted` is from `find_unaccounted`."""
    texts = ["", NO_DECISION_SENTENCE, BLANK_SENTENCE]
    positions = (classes == NO_CLASS).astype(np.int32)
    rows, score_ticks = unaccounted
    if rows.size:
        disclaimer_of_row, disclaimers = map_distinct(builder.disclaimer, classes[rows], score_ticks)
        positions[rows] = len(texts) + disclaimer_of_row
        texts += disclaimers
    positions[is_blank] = texts.index(BLANK_SENTENCE)
    return _Preambles(positions, texts)


def _text_column(texts: Sequence[pa.Array], text_of_row: np.ndarray | None) -> FinishedColumn:
    """Return each row's text in an Arrow array, which has a dictionary if the rows share texts.

    The dictionary is made distinct, since Parquet's writer would otherwise spell the texts out for every row.
    """
    joined = pa.chunked_array(texts, TEXT)
    shared = joined if text_of_row is None else joined.combine_chunks().dictionary_encode().take(text_of_row)
    return pd.arrays.ArrowExtensionArray(shared)


def _shared_column(batches: Sequence[Cells], case_of_row: np.ndarray | None) -> FinishedColumn:
    """Return a column in which the rows of a case share its text, given the texts of each batch of cases."""
    if isinstance(batches[0], pa.Array):
        return _text_column(batches, case_of_row)
    by_case = np.concatenate(batches)
    return by_case if case_of_row is None else by_case[case_of_row]


def _flat_column(batches: Sequence[Cells]) -> FinishedColumn:
    is_text = isinstance(batches[0], pa.Array)
    return pd.arrays.ArrowStringArray(pa.chunked_array(batches)) if is_text else np.concatenate(batches)


def _label_column(labels: Sequence[str], label_of_row: np.ndarray, to_write: bool) -> FinishedColumn:
    if to_write:
        return _text_column([pa.array(labels, TEXT)], label_of_row)
    return object_array(labels)[label_of_row]


def _class_column(names: Sequence[Hashable], classes: np.ndarray, to_write: bool) -> FinishedColumn:
    lacks_class = classes == NO_CLASS
    if to_write:
        return pd.arrays.ArrowStringArray(pa.array([*map(str, names)], TEXT).take(pa.array(classes, mask=lacks_class)))
    if np.count_nonzero(lacks_class):
        return object_array([*names, None])[classes]
    return finished_column(shared_index(*names)).take(classes)


def _add_kept_columns(
    columns: dict[Hashable, FinishedColumn], explained: ExplainedRows, keep: list[Hashable], to_write: bool
) -> None:
    """Copy columns of the new rows into `columns`. A name that is already taken gets the prefix `input_`."""
    for name in keep:
        if explained.input_rows is None:
            raise ValueError(f"keep names {name!r}, but these rows come without their table. Call explain(df) with it.")
        column = explained.input_rows.column(name, "kept")
        kept = finished_column(unpacked(column) if to_write else column).copy()
        columns[f"input_{name}" if name in columns else name] = kept


def _build_table(builder: _ReasonBuilder, host: Backend) -> pd.DataFrame:
    explained = builder.explained
    to_write = builder.to_write
    ids = explained.ids
    classes = classes_to_explain(explained, builder.options.target, host)
    unaccounted = find_unaccounted(explained, classes, builder.sentence_builder)
    flags = flag_rows(explained, classes == NO_CLASS, unaccounted[0], host)
    preambles = _find_preambles(builder.sentence_builder, classes, flags.is_blank, unaccounted)
    classes[flags.is_blank] = NO_CLASS
    merged_by = None if builder.has_case_per_row else [Codes(preambles.positions, len(preambles.texts))]
    cases = Cases(explained, classes, merged_by, host)
    starts = range(0, cases.size or 1, CASES_AT_A_TIME)
    blocks = [slice(start, min(start + CASES_AT_A_TIME, cases.size)) for start in starts]
    batches = list(host.map(partial(builder.cells, cases, preambles, host), blocks))

    def cells_of(name: str) -> list[Cells]:
        return [batch.pop(name) for batch in batches]

    columns: dict[Hashable, FinishedColumn] = {
        "id": finished_column(ids).copy(),
        "target": _class_column(explained.target.names, cases.by_row(cases.classes), to_write),
        "worth": cases.by_row(cases.worths),
        "REASON_CODE": _shared_column(cells_of("REASON_CODE"), cases.case_of_row),
        "sentence": _shared_column(cells_of("sentence"), cases.case_of_row),
    }
    if explained.has_support:
        columns["support"] = explained.by_row(explained.patterns.support_on(host), host).copy()
    columns["flags"] = _label_column(flags.texts, flags.text_of_row, to_write)
    if explained.has_support:
        columns["fit_id"] = _label_column([explained.fit_info.fit_id], np.zeros(classes.size, np.int8), to_write)
    columns |= {name: _flat_column(cells_of(name)) for name in list(batches[0])}
    _add_kept_columns(columns, explained, builder.options.keep, to_write)
    return frame_of(columns, classes.size)


def _table(explained: ExplainedRows, options: ReasonOptions, *, to_write: bool) -> pd.DataFrame:
    builder = _ReasonBuilder.of(explained, options, to_write=to_write)
    with Runner(explained.patterns.hardware) as runner:
        host = runner.host_for(explained.patterns.numpy_cost() + NUMPY_COST_PER_CASE * builder.most_cases)
        return _build_table(builder, host)


def reason_codes(explained: ExplainedRows, options: ReasonOptions) -> pd.DataFrame:
    """Return the table of `Explanation.reason_codes`. To save memory, the rows of a pattern share their strings."""
    return _table(explained, options, to_write=False)


def tables_to_write(explained: ExplainedRows, options: ReasonOptions) -> Iterator[pd.DataFrame]:
    """Yield the table of reason codes for a file, in as many parts as keep the text of each small.

    The text is in Arrow arrays, so that no row needs a Python object.
    """
    parts = 1 + _ReasonBuilder.of(explained, options, to_write=True).most_cases // CASES_PER_WRITTEN_TABLE
    for rows in np.array_split(np.arange(explained.rows.records), parts):
        part = explained.take(rows) if parts > 1 else explained
        yield _table(part, options, to_write=True)

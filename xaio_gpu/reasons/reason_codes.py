"""The table of reason codes.

Building text is slow, so it is done once for each *case*: a pattern that is explained for one class. All the rows of a
case share its text. Only where the reasons quote the rows' raw values is each row a case by itself.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from ..files.chunks import unpacked
from ..results.explained import ExplainedRows, names_index
from ..tables.column_forms import object_array
from ..text.shapes import as_series
from .citing import NEGLIGIBLE_SHARE, CitedReasons, ReasonOptions, citable_features, strongest_reasons
from .explained_class import NO_CLASS, classes_present, classes_to_explain
from .flags import flag_rows
from .phrases import Phraser, ReasonCases, WordedReasons
from .reason_lists import reasons_as_json
from .sentences import SentenceBuilder
from .unaccounted import find_unaccounted

CASES_AT_A_TIME = 2**14
CASES_PER_WRITTEN_TABLE = 2**15
BLANK_SENTENCE = "No verdict: the row is blank."
NO_DECISION_SENTENCE = "No verdict: the row has no decision to explain."
FLAT_FIELDS = ("feature", "value", "push", "code", "text")  # as in the column name `reason_1_feature`

TextArray: TypeAlias = pa.Array | np.ndarray


class _ReasonTexts(NamedTuple):
    """The cells of the table for a batch of cases, each of which stands for the rows that share its text."""

    worths: np.ndarray  # [case]
    json_lists: TextArray  # [case]
    sentences: TextArray  # [case]
    flat: dict[str, np.ndarray]  # [case, rank], for each of FLAT_FIELDS; empty unless they were asked for


@dataclass(frozen=True)
class _ReasonBuilder:
    """The maker of the reasons' texts, for one explanation and one set of options."""

    explained: ExplainedRows
    options: ReasonOptions
    may_cite: np.ndarray  # [feature]
    phraser: Phraser

    @classmethod
    def of(cls, explained: ExplainedRows, options: ReasonOptions) -> "_ReasonBuilder":
        return cls(explained, options, citable_features(explained, options.exclude), Phraser.of(explained, options))

    @property
    def has_case_per_row(self) -> bool:
        """Whether the texts hold the rows' raw values, so that the rows of a pattern cannot share them."""
        return self.options.flat or self.phraser.needs_raw_values

    @property
    def _negligible_push(self) -> float:
        return NEGLIGIBLE_SHARE * (self.explained.target.high - self.explained.target.low)

    def sentence_builder(self, class_position: int) -> SentenceBuilder:
        explained = self.explained
        cites_all = bool((self.may_cite == explained.is_used).all())
        base = float(explained.base_values[class_position])
        deviation = explained.fit_info.mean_deviation
        return SentenceBuilder.of(explained.target, class_position, base, deviation, cites_all=cites_all)

    def _strongest_with_sign(self, values: np.ndarray, signs: np.ndarray | int, max_reasons: int) -> CitedReasons:
        return strongest_reasons(values, values * signs, self._negligible_push, self.may_cite, max_reasons)

    def _flat_cells(self, cases: ReasonCases, cited: CitedReasons, worded: WordedReasons) -> dict[str, np.ndarray]:
        assert cases.rows is not None
        names = object_array([*map(str, self.explained.feature_names)])
        raw_values = np.full(cited.features.shape, None)
        for feature in range(names.size):
            case, rank = np.nonzero(cited.is_cited & (cited.features == feature))
            raw_values[case, rank] = self.explained.raw_values(feature, cases.rows[case])
        return {
            "feature": np.where(cited.is_cited, names[cited.features], None),  # type: ignore[call-overload]
            "value": raw_values,
            "push": np.where(cited.is_cited, cited.pushes, np.nan),
            "code": worded.codes[worded.text_of_reason],
            "text": worded.texts[worded.text_of_reason],
        }

    def _texts(self, cases: ReasonCases) -> _ReasonTexts:
        """Return the cells of some cases.

        With both directions, the list ranks the reasons by size, and the sentence cites only those that push the way
        the worth lies from the base value. With one direction, the sentence cites the start of the list.
        """
        explained = self.explained
        options = self.options
        values = explained.patterns.values[cases.patterns, :, cases.class_position]
        worths = explained.patterns.low + explained.patterns.worths[cases.patterns, cases.class_position]
        sizes = np.abs(values)
        base = float(explained.base_values[cases.class_position])
        has_direction = options.direction != "both"
        if has_direction:
            listed = self._strongest_with_sign(values, 1 if options.direction == "for" else -1, options.max_listed)
            in_sentence = CitedReasons(*(array[:, : options.max_in_sentence] for array in listed))
        else:
            listed = strongest_reasons(values, sizes, -1.0, self.may_cite, options.max_listed)
            signs = np.where(worths >= base, 1, -1)[:, None]
            in_sentence = self._strongest_with_sign(values, signs, options.max_in_sentence)

        has_approved_wording = bool(self.phraser.phrasebook.phrases)
        needs_words = has_approved_wording or options.flat or options.strict
        listed_words = self.phraser.word(cases, listed, self._negligible_push) if needs_words else None
        sentence_builder = self.sentence_builder(cases.class_position)
        in_sentence = sentence_builder.without_zero_pushes(in_sentence)
        sentence_words = listed_words if listed_words and has_direction else self.phraser.word(cases, in_sentence, 0.0)
        json_words = listed_words if has_approved_wording else None
        return _ReasonTexts(
            worths,
            reasons_as_json(listed, sizes.sum(axis=1), explained.feature_names, json_words),
            sentence_builder.sentences(worths, in_sentence, sentence_words, always_cite=has_direction),
            self._flat_cells(cases, listed, listed_words) if options.flat and listed_words else {},
        )

    def _no_verdict_texts(self) -> _ReasonTexts:
        """Return the cells of two cases: 0 is for the blank rows, and 1 for the rows without a decision."""
        flat = {}
        if self.options.flat:
            shape = 2, min(self.options.max_listed, int(self.may_cite.sum()))
            flat = {field: np.full(shape, np.nan if field == "push" else None) for field in FLAT_FIELDS}
        sentences = object_array([BLANK_SENTENCE, NO_DECISION_SENTENCE])
        return _ReasonTexts(np.full(2, np.nan), object_array(["[]", "[]"]), sentences, flat)

    def all_texts(self, classes: np.ndarray, is_blank: np.ndarray) -> tuple[list[_ReasonTexts], np.ndarray]:
        """Return the cells of all cases in batches, and each row's case, counted through all the batches.

        `classes` holds each row's class position. A row with NO_CLASS gets no verdict.
        """
        batches = [self._no_verdict_texts()]
        case_of_row = (~is_blank).astype(np.int32)
        cases_so_far = 2
        for class_position in classes_present(classes):
            rows = np.flatnonzero(classes == class_position)
            patterns = self.explained.rows.pattern[rows]
            if self.has_case_per_row:
                case_in_class = np.arange(rows.size)
            else:
                case_in_class, patterns = pd.factorize(patterns)
            case_of_row[rows] = cases_so_far + case_in_class
            cases_so_far += patterns.size
            for first in range(0, patterns.size, CASES_AT_A_TIME):
                batch = slice(first, first + CASES_AT_A_TIME)
                batch_rows = rows[batch] if self.has_case_per_row else None
                batches.append(self._texts(ReasonCases(patterns[batch], class_position, batch_rows)))
        return batches, case_of_row


def _arrow_column(texts: Sequence[TextArray], text_of_row: np.ndarray) -> pd.api.extensions.ExtensionArray:
    """Return each row's text in an Arrow dictionary array.

    The dictionary is made distinct, since Parquet's writer would otherwise spell the texts out for every row.
    """
    encoded = pa.chunked_array(texts, pa.large_string()).combine_chunks().dictionary_encode()
    return pd.arrays.ArrowExtensionArray(encoded.take(text_of_row))


def _object_column(texts: Sequence[TextArray], text_of_row: np.ndarray) -> pd.Index:
    return pd.Index(np.concatenate(texts)[text_of_row], dtype=object, copy=False)


def _class_column(names: Sequence[Hashable], classes: np.ndarray, to_write: bool) -> pd.Index | pd.Series:
    if to_write:
        return as_series(pa.array([*map(str, names)]).take(pa.array(classes, mask=classes == NO_CLASS)))
    if classes.min(initial=0) == NO_CLASS:
        return pd.Index(object_array([*names, None])[classes], dtype=object)
    return names_index(names).take(classes)


def _flat_columns(batches: list[_ReasonTexts], case_of_row: np.ndarray) -> dict[Hashable, object]:
    """Return the columns `reason_1_feature`, `reason_1_value` and so on."""
    by_field = {field: np.concatenate([batch.flat[field] for batch in batches]) for field in FLAT_FIELDS}
    columns: dict[Hashable, object] = {}
    for rank in range(by_field["push"].shape[1]):
        for field, by_case in by_field.items():
            by_row = by_case[case_of_row, rank]
            column = by_row if field == "push" else as_series(pa.array(by_row, pa.large_string()))
            columns[f"reason_{rank + 1}_{field}"] = column
    return columns


def _add_kept_columns(
    columns: dict[Hashable, object], explained: ExplainedRows, keep: list[Hashable], to_write: bool
) -> None:
    """Copy columns of the new rows into `columns`. A name that is already taken gets the prefix `input_`."""
    for name in keep:
        if explained.input_rows is None:
            raise ValueError(f"keep names {name!r}, but these rows come without their table. Call explain(df) with it.")
        column = explained.input_rows.column(name, "kept")
        columns[f"input_{name}" if name in columns else name] = unpacked(column) if to_write else column


def _with_disclaimers(
    sentences: list[TextArray], sentence_of_row: np.ndarray, rows: np.ndarray, disclaimers: np.ndarray
) -> tuple[list[TextArray], np.ndarray]:
    """Return the sentences and each row's position among them, with a disclaimer before those of `rows`."""
    if not rows.size:
        return sentences, sentence_of_row
    shared = np.concatenate(sentences)
    disclaimed = disclaimers + shared[sentence_of_row[rows]]
    sentence_of_row = sentence_of_row.copy()
    sentence_of_row[rows] = shared.size + np.arange(rows.size)
    return [shared, disclaimed], sentence_of_row


def _build_table(builder: _ReasonBuilder, to_write: bool) -> pd.DataFrame:
    """Return the table of reason codes. If it is `to_write` to a file, its text is in Arrow arrays."""
    explained = builder.explained
    ids = explained.ids
    classes = classes_to_explain(explained, builder.options.target)
    sentence_builders = {position: builder.sentence_builder(position) for position in classes_present(classes)}
    unaccounted_rows, disclaimers = find_unaccounted(explained, classes, sentence_builders)
    flags = flag_rows(explained, classes == NO_CLASS, unaccounted_rows)
    classes = np.where(flags.is_blank, NO_CLASS, classes)
    batches, case_of_row = builder.all_texts(classes, flags.is_blank)
    has_verdict = ~flags.is_blank[unaccounted_rows]
    sentences, sentence_of_row = _with_disclaimers(
        [batch.sentences for batch in batches], case_of_row, unaccounted_rows[has_verdict], disclaimers[has_verdict]
    )
    text_column = _arrow_column if to_write else _object_column
    columns: dict[Hashable, object] = {
        "id": ids.copy(deep=True),
        "target": _class_column(explained.target.names, classes, to_write),
        "worth": np.concatenate([batch.worths for batch in batches])[case_of_row],
        "REASON_CODE": text_column([batch.json_lists for batch in batches], case_of_row),
        "sentence": text_column(sentences, sentence_of_row),
    }
    if explained.patterns.support is not None:
        columns["support"] = explained.patterns.support.take(explained.rows.pattern)
        columns["flags"] = text_column([object_array(flags.texts)], flags.text_of_row)
        fit_id = object_array([explained.fit_info.fit_id])
        columns["fit_id"] = text_column([fit_id], np.zeros(case_of_row.size, np.int8))
    if builder.options.flat:
        columns |= _flat_columns(batches, case_of_row)
    _add_kept_columns(columns, explained, builder.options.keep, to_write)
    return pd.DataFrame(columns, copy=False)


def reason_codes(explained: ExplainedRows, options: ReasonOptions) -> pd.DataFrame:
    """Return the table of `Explanation.reason_codes`. To save memory, the rows of a pattern share their strings."""
    return _build_table(_ReasonBuilder.of(explained, options), to_write=False)


def tables_to_write(explained: ExplainedRows, options: ReasonOptions) -> Iterator[pd.DataFrame]:
    """Yield the table of reason codes for a file, in as many parts as keep the text of each small.

    The text is in Arrow arrays, so that no row needs a Python object.
    """
    has_case_per_row = _ReasonBuilder.of(explained, options).has_case_per_row
    cases = explained.rows.records if has_case_per_row else len(explained.patterns.codes)
    parts = 1 + cases // CASES_PER_WRITTEN_TABLE
    for rows in np.array_split(np.arange(explained.rows.records), parts):
        part = explained.take(rows) if parts > 1 else explained
        yield _build_table(_ReasonBuilder.of(part, options), to_write=True)

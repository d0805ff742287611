"""The table of reason codes. Its text is built once for each pair of pattern and explained class."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from ..files.chunks import unpacked
from ..results.explained import ExplainedRows, names_index
from ..tables.columns import objects
from ..text.shapes import as_series
from .citing import NEGLIGIBLE, CitedReasons, ReasonOptions, citable, classes_of, strongest
from .flags import flags_of
from .phrases import Phraser, ReasonRows, WordedReasons
from .reason_lists import reason_lists
from .sentences import SentenceBuilder
from .unaccounted import unaccounted_openings

LINES_AT_A_TIME = 2**14
LINES_TO_WRITE = 2**15
NO_VERDICT = "No verdict: the row is blank."
NO_DECISION = "No verdict: the row has no decision to explain."

TextArray: TypeAlias = pa.Array | np.ndarray


class _ReasonTexts(NamedTuple):
    """Of some lines."""

    worths: np.ndarray
    lists: TextArray
    sentences: TextArray
    flat: dict[str, np.ndarray]  # [line, place], by the end of the columns' names


@dataclass(frozen=True)
class _ReasonBuilder:
    """Answers one request about one explanation."""

    explained: ExplainedRows
    request: ReasonOptions
    may_cite: np.ndarray  # [feature]
    phraser: Phraser

    @classmethod
    def of(cls, explained: ExplainedRows, request: ReasonOptions) -> "_ReasonBuilder":
        return cls(explained, request, citable(explained, request.exclude), Phraser.of(explained, request))

    @property
    def speaks_by_row(self) -> bool:
        return self.request.flat or self.phraser.needs_own_values

    @property
    def _negligible(self) -> float:
        return NEGLIGIBLE * (self.explained.target.high - self.explained.target.low)

    def _one_way(self, values: np.ndarray, signs: np.ndarray | int, most: int) -> CitedReasons:
        return strongest(values, values * signs, self._negligible, self.may_cite, most)

    def _flat(self, lines: ReasonRows, cited: CitedReasons, worded: WordedReasons) -> dict[str, np.ndarray]:
        assert lines.rows is not None
        names = objects([*map(str, self.explained.feature_names)])
        own_values = np.full(cited.features.shape, None)
        for j in range(names.size):
            line, position = np.nonzero(cited.is_there & (cited.features == j))
            own_values[line, position] = self.explained.own_values(j, lines.rows[line])
        return {
            "feature": np.where(cited.is_there, names[cited.features], None),  # type: ignore[call-overload]
            "value": own_values,
            "push": np.where(cited.is_there, cited.pushes, np.nan),
            "code": worded.codes[worded.which],
            "text": worded.texts[worded.which],
        }

    def voice(self, target: int) -> SentenceBuilder:
        explained = self.explained
        cites_all = bool((self.may_cite == explained.is_used).all())
        base = float(explained.base_values[target])
        return SentenceBuilder.of(explained.target, target, base, explained.fit_info.spread, cites_all=cites_all)

    def say(self, lines: ReasonRows) -> _ReasonTexts:
        explained = self.explained
        request = self.request
        values = explained.patterns.values[lines.patterns, :, lines.target]
        worths = explained.patterns.low + explained.patterns.worths[lines.patterns, lines.target]
        sizes = np.abs(values)
        base = float(explained.base_values[lines.target])
        is_one_way = request.direction != "both"
        if is_one_way:
            listed = self._one_way(values, 1 if request.direction == "for" else -1, request.listed)
            spoken = CitedReasons(*(part[:, : request.in_a_sentence] for part in listed))
        else:
            listed = strongest(values, sizes, -1.0, self.may_cite, request.listed)
            spoken = self._one_way(values, np.where(worths >= base, 1, -1)[:, None], request.in_a_sentence)

        is_approved = bool(self.phraser.book.phrases)
        needs_words = is_approved or request.flat or request.strict
        worded = self.phraser.word(lines, listed, self._negligible) if needs_words else None
        voice = self.voice(lines.target)
        spoken = voice.worth_saying(spoken)
        # Reasons that argue one way are spoken in the order of the list, so they have its words.
        spoken_words = worded if worded and is_one_way else self.phraser.word(lines, spoken, 0.0)
        return _ReasonTexts(
            worths,
            reason_lists(listed, sizes.sum(axis=1), explained.feature_names, worded if is_approved else None),
            voice.sentences(worths, spoken, spoken_words, of_any_worth=is_one_way),
            self._flat(lines, listed, worded) if request.flat and worded else {},
        )

    def say_nothing(self) -> _ReasonTexts:
        """Two lines: for a blank row, and for one without a decision."""
        shape = 2, min(self.request.listed, int(self.may_cite.sum()))
        ends = ("feature", "value", "push", "code", "text") if self.request.flat else ()
        flat = {end: np.full(shape, np.nan if end == "push" else None) for end in ends}
        return _ReasonTexts(np.full(2, np.nan), objects(["[]", "[]"]), objects([NO_VERDICT, NO_DECISION]), flat)

    def say_all(self, classes: np.ndarray, is_blank: np.ndarray) -> tuple[list[_ReasonTexts], np.ndarray]:
        """What is said, and each row's line among all of that. A class of −1 gets no verdict."""
        said = [self.say_nothing()]
        line_of_row = (~is_blank).astype(np.int32)
        lines_so_far = 2
        for target in np.flatnonzero(np.bincount(classes + 1)[1:]).tolist():
            rows = np.flatnonzero(classes == target)
            patterns = self.explained.rows.pattern[rows]
            line, patterns = (np.arange(rows.size), patterns) if self.speaks_by_row else pd.factorize(patterns)
            line_of_row[rows] = lines_so_far + line
            lines_so_far += patterns.size
            for first in range(0, patterns.size, LINES_AT_A_TIME):
                some = slice(first, first + LINES_AT_A_TIME)
                said.append(self.say(ReasonRows(patterns[some], target, rows[some] if self.speaks_by_row else None)))
        return said, line_of_row


def _in_arrow(texts: Sequence[TextArray], line: np.ndarray) -> pd.api.extensions.ExtensionArray:
    """Parquet's writer spells a dictionary out for every row if any text is in it twice."""
    by_line = pa.chunked_array(texts, pa.large_string()).combine_chunks().dictionary_encode()
    return pd.arrays.ArrowExtensionArray(by_line.take(line))


def _as_objects(texts: Sequence[TextArray], line: np.ndarray) -> pd.Index:
    return pd.Index(np.concatenate(texts)[line], dtype=object, copy=False)


def _class_names(names: Sequence[Hashable], classes: np.ndarray, to_write: bool) -> pd.Index | pd.Series:
    if to_write:
        return as_series(pa.array([*map(str, names)]).take(pa.array(classes, mask=classes < 0)))
    if classes.min(initial=0) < 0:
        return pd.Index(objects([*names, None])[classes], dtype=object)
    return names_index(names).take(classes)


def _flat_columns(said: list[_ReasonTexts], line: np.ndarray) -> dict[Hashable, object]:
    joined = {end: np.concatenate([part.flat[end] for part in said]) for end in said[0].flat}
    columns: dict[Hashable, object] = {}
    for position in range(joined["push"].shape[1] if joined else 0):
        for end, by_line in joined.items():
            by_row = by_line[line, position]
            column = by_row if end == "push" else as_series(pa.array(by_row, pa.large_string()))
            columns[f"reason_{position + 1}_{end}"] = column
    return columns


def _add_kept(columns: dict[Hashable, object], explained: ExplainedRows, keep: list[Hashable], to_write: bool) -> None:
    for name in keep:
        if explained.input_rows is None:
            raise ValueError(f"keep names {name!r}, but these rows come without their table. Call explain(df) with it.")
        column = explained.input_rows.column(name, "kept")
        columns[f"input_{name}" if name in columns else name] = unpacked(column) if to_write else column


def _table(speaker: _ReasonBuilder, to_write: bool) -> pd.DataFrame:
    explained = speaker.explained
    ids = explained.ids
    classes = classes_of(explained, speaker.request.target)
    voices = {target: speaker.voice(target) for target in np.flatnonzero(np.bincount(classes + 1)[1:]).tolist()}
    unaccounted, openings = unaccounted_openings(explained, classes, voices)
    flags = flags_of(explained, classes < 0 if classes.min(initial=0) < 0 else None, unaccounted)
    classes = np.where(flags.is_blank, -1, classes)
    said, line = speaker.say_all(classes, flags.is_blank)
    sentences, sentence_of_row = [part.sentences for part in said], line
    if (has_verdict := ~flags.is_blank[unaccounted]).any():
        rows = unaccounted[has_verdict]
        plain = np.concatenate(sentences)
        sentences = [plain, openings[has_verdict] + plain[line[rows]]]
        sentence_of_row = line.copy()
        sentence_of_row[rows] = plain.size + np.arange(rows.size)
    as_column = _in_arrow if to_write else _as_objects
    columns: dict[Hashable, object] = {
        "id": ids.copy(deep=True),
        "target": _class_names(explained.target.names, classes, to_write),
        "worth": np.concatenate([part.worths for part in said])[line],
        "REASON_CODE": as_column([part.lists for part in said], line),
        "sentence": as_column(sentences, sentence_of_row),
    }
    if explained.patterns.support is not None:
        columns["support"] = explained.patterns.support.take(explained.rows.pattern)
        columns["flags"] = as_column([objects(flags.texts)], flags.which)
        columns["fit_id"] = as_column([objects([explained.fit_info.fit_id])], np.zeros(line.size, np.int8))
    columns |= _flat_columns(said, line)
    _add_kept(columns, explained, speaker.request.keep, to_write)
    return pd.DataFrame(columns, copy=False)


def reason_codes(explained: ExplainedRows, request: ReasonOptions) -> pd.DataFrame:
    """Rows that have the same text share one string."""
    return _table(_ReasonBuilder.of(explained, request), to_write=False)


def tables_to_write(explained: ExplainedRows, request: ReasonOptions) -> Iterator[pd.DataFrame]:
    """The same with no Python object for any row, in as many parts as keep their text small."""
    by_row = _ReasonBuilder.of(explained, request).speaks_by_row
    parts = 1 + (explained.rows.records if by_row else len(explained.patterns.codes)) // LINES_TO_WRITE
    for rows in np.array_split(np.arange(explained.rows.records), parts):
        yield _table(_ReasonBuilder.of(explained.take(rows) if parts > 1 else explained, request), to_write=True)

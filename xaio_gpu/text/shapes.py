"""Matches and edits many texts at the cost of a few, through their shapes.

A text's *shape* is the text with each digit made a 1, except for a 0 that starts a run of digits. Millions of numbers
or dates have a few dozen shapes, and how each is written shows in its shape. So patterns are tried on the shapes alone.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray

from ..common.forking import cached_property

TEXT = pd.StringDtype("pyarrow")
# Python matches so many bytes of shapes in less time than Arrow takes to compile a pattern.
MAX_BYTES_FOR_PYTHON = 2048
_ZERO, _ONE = np.frombuffer(b"01", np.uint8)

Edit = Callable[[pd.Series], pd.Series]


def _as_large(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return text if text.type == pa.large_string() else text.cast(pa.large_string())


def as_arrow(text: pd.Series | pd.Index | ExtensionArray | pa.ChunkedArray) -> pa.LargeStringArray:
    """Return the text as one contiguous Arrow array."""
    array = _as_large(text if isinstance(text, pa.ChunkedArray) else pa.array(text))
    if isinstance(array, pa.ChunkedArray):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array


def as_series(text: pa.Array | pa.ChunkedArray, index: pd.Index | None = None) -> pd.Series:
    """Return Arrow text as a pandas Series, without copying its characters."""
    return pd.Series(pd.arrays.ArrowStringArray(_as_large(text)), index, copy=False)


def normalized(text: pd.Series, form: Literal["NFC", "NFKC"]) -> pd.Series:
    """Return the text in one of Unicode's normal forms. ASCII text is returned as it is."""
    return text if pc.all(pc.string_is_ascii(as_arrow(text)), min_count=0).as_py() else text.str.normalize(form)


def bytes_of(text: pa.LargeStringArray) -> tuple[np.ndarray, np.ndarray]:
    """Return all the texts' bytes, end to end, and the offsets at which each text starts and the last one ends."""
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    return np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def _shapes(text: pa.LargeStringArray) -> pa.DictionaryArray:
    """Return each text's shape, dictionary-encoded."""
    characters, bounds = bytes_of(text)
    is_digit = characters - _ZERO < 10
    follows_digit = np.append(False, is_digit)
    follows_digit[bounds] = False
    is_replaced = is_digit & (follows_digit[:-1] | (characters != _ZERO))
    shapes = characters - is_replaced * (characters - _ONE)
    return pa.LargeStringArray.from_buffers(len(text), pa.py_buffer(bounds), pa.py_buffer(shapes)).dictionary_encode()


def _substrings(text: pa.LargeStringArray, spans: np.ndarray) -> pa.LargeStringArray:
    """Return a part of each text. `spans` is [text, 2]: the byte at which the part starts, and that after its end."""
    characters, bounds = bytes_of(text)
    cuts = np.append(spans + bounds[:-1, None], bounds[-1])
    with_gaps = pa.LargeStringArray.from_buffers(2 * len(text), pa.py_buffer(cuts), pa.py_buffer(characters))
    return with_gaps.take(np.arange(0, len(with_gaps), 2))


def _byte_span(match: re.Match[str], group: str) -> list[int]:
    """Return where a group starts and ends in the UTF-8 of the text. One that took no part is empty."""
    return [len(match.string[: max(position, 0)].encode()) for position in match.span(group)]


@dataclass(frozen=True)
class ShapedTexts:
    """Texts with their shapes. No text is null, and each mask or Series that is returned has the texts' index.

    A pattern or an edit must not tell apart digits that a shape does not. A mask of the shapes is a NumPy array, and is
    far quicker to combine and to count than a mask of the texts.
    """

    text: pd.Series
    shapes: pd.Series  # each once, though an edit may make two equal
    shape_of: np.ndarray  # [text]: the position of its shape

    @classmethod
    def of(cls, text: pd.Series) -> "ShapedTexts":
        """Return the texts of a Series of Arrow strings, with their shapes."""
        shapes = _shapes(as_arrow(text))
        return cls(text, as_series(shapes.dictionary), shapes.indices.to_numpy())

    def __len__(self) -> int:
        return len(self.text)

    def passing(self, test: Edit) -> pd.Series:
        """Return a mask of the texts whose shapes pass `test`, which maps a Series of shapes to booleans."""
        return self.by_text(test(self.shapes).to_numpy(bool))

    def by_text(self, by_shape: np.ndarray) -> pd.Series:
        """Return a mask of the texts, given a mask of the shapes."""
        is_same_for_all = by_shape.all() or not by_shape.any()
        passes = np.full(len(self), by_shape.all()) if is_same_for_all else by_shape.take(self.shape_of)
        return pd.Series(passes, self.text.index, copy=False)

    @cached_property
    def _few_shapes(self) -> list[str] | None:
        """The shapes as a list, if they are few enough for Python's `re` to be the quicker."""
        return as_arrow(self.shapes).to_pylist() if self.shapes.array.nbytes <= MAX_BYTES_FOR_PYTHON else None

    @cached_property
    def _texts_by_shape(self) -> np.ndarray:
        return np.bincount(self.shape_of, minlength=len(self.shapes))

    def count(self, by_shape: np.ndarray) -> int:
        """Return how many texts have the shapes that a mask selects."""
        return int(self._texts_by_shape[by_shape].sum()) if by_shape.any() else 0

    def shapes_containing(self, pattern: str) -> np.ndarray:
        """Return a mask of the shapes in which the pattern occurs."""
        if self._few_shapes is None:
            return pc.match_substring_regex(as_arrow(self.shapes), pattern).to_numpy(zero_copy_only=False)
        return np.fromiter(map(bool, map(re.compile(pattern, re.ASCII).search, self._few_shapes)), bool)

    def shapes_matching(self, pattern: str) -> np.ndarray:
        """Return a mask of the shapes that match the pattern as a whole."""
        if self._few_shapes is None:
            return self.shapes_containing(f"^(?:{pattern})$")
        return np.fromiter(map(bool, map(re.compile(pattern, re.ASCII).fullmatch, self._few_shapes)), bool)

    def matching(self, pattern: str) -> pd.Series:
        """Return a mask of the texts that match the pattern as a whole."""
        return self.by_text(self.shapes_matching(pattern))

    def containing(self, pattern: str) -> pd.Series:
        """Return a mask of the texts in which the pattern occurs."""
        return self.by_text(self.shapes_containing(pattern))

    def edited(self, edit: Edit) -> "ShapedTexts":
        """Return the texts after an edit. If it changes no shape, it is not run on the texts."""
        shapes = edit(self.shapes)
        return self if shapes.equals(self.shapes) else ShapedTexts(edit(self.text), shapes, self.shape_of)

    def replaced(self, pattern: str, new: str, *, regex: bool = True) -> "ShapedTexts":
        """Return the texts with every occurrence of the pattern replaced."""
        if not self.shapes_containing(pattern if regex else re.escape(pattern)).any():
            return self
        return self.edited(lambda text: text.str.replace(pattern, new, regex=regex))

    def only(self, mask: pd.Series) -> "ShapedTexts":
        """Return the texts that a mask selects."""
        chosen = mask.to_numpy(bool)
        if chosen.all():
            return self
        shape_of = self.shape_of[chosen]
        is_used = np.bincount(shape_of, minlength=len(self.shapes)) > 0
        return ShapedTexts(self.text[chosen], self.shapes[is_used], (np.cumsum(is_used) - 1).take(shape_of))

    def with_shapes(self, by_shape: np.ndarray) -> "ShapedTexts":
        """Return the texts that have the shapes that a mask selects."""
        if by_shape.all():
            return self
        chosen = by_shape.take(self.shape_of) if by_shape.any() else slice(0)
        shape_of = (np.cumsum(by_shape) - 1).take(self.shape_of[chosen])
        return ShapedTexts(self.text.iloc[chosen], self.shapes[by_shape], shape_of)

    def floats(self) -> pd.Series:
        """Return the texts as floats. Each must be spelt as Python spells a number."""
        unsigned = self.replaced(r"^\+", "").text
        return pd.Series(as_arrow(unsigned).cast(pa.float64()).to_numpy(), self.text.index)

    def parts(self, pattern: str) -> pd.DataFrame:
        """Return a column for each named group, and a row for each text that matches the pattern as a whole.

        A group that takes no part in the match is an empty text.
        """
        fitting = self.with_shapes(self.shapes_matching(pattern))
        compiled = re.compile(pattern, re.ASCII)
        if not len(fitting):
            return pd.DataFrame(dict.fromkeys(compiled.groupindex, fitting.text))
        matches = [match for shape in fitting.shapes.tolist() if (match := compiled.fullmatch(shape))]
        text = as_arrow(fitting.text)
        groups = {}
        for name in compiled.groupindex:
            spans = np.array([_byte_span(match, name) for match in matches])
            group = _substrings(text, spans.take(fitting.shape_of, axis=0)) if spans.any() else pa.repeat("", len(text))
            groups[name] = as_series(group, fitting.text.index)
        return pd.DataFrame(groups, copy=False)

    def first_sorted(self, by_shape: np.ndarray) -> str:
        """Return the text that sorts first among those with the shapes that a mask selects, or "" if there is none."""
        return self.with_shapes(by_shape).text.min() if by_shape.any() else ""

    def lengths(self, by_shape: np.ndarray) -> Counter[int]:
        """Return how many texts have each length, among those with the shapes that a mask selects."""
        lengths: Counter[int] = Counter()
        if by_shape.any():
            for shape, texts in zip(self.shapes[by_shape], self._texts_by_shape[by_shape].tolist(), strict=True):
                lengths[len(shape)] += texts
        return lengths

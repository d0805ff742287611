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

from ..common.forking import cached_property

TEXT = pd.StringDtype("pyarrow")
# Python matches so many bytes of shapes in less time than Arrow takes to compile a pattern.
MAX_BYTES_FOR_PYTHON = 2048
_ZERO, _ONE = np.frombuffer(b"01", np.uint8)

Edit = Callable[[pd.Series], pd.Series]


def as_arrow(text: pd.Series | pd.Index | pd.api.extensions.ExtensionArray) -> pa.LargeStringArray:
    """Return the text as one contiguous Arrow array."""
    array = pa.array(text).cast(pa.large_string())
    if isinstance(array, pa.ChunkedArray):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array


def as_series(text: pa.Array | pa.ChunkedArray, index: pd.Index | None = None) -> pd.Series:
    """Return Arrow text as a pandas Series, without copying its characters."""
    return pd.Series(pd.arrays.ArrowStringArray(text.cast(pa.large_string())), index, copy=False)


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


@dataclass(frozen=True)
class ShapedTexts:
    """Texts with their shapes. No text is null, and each mask or Series that is returned has the texts' index.

    A pattern or an edit must not tell apart digits that a shape does not.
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
        return self._by_text(test(self.shapes).to_numpy(bool))

    def _by_text(self, by_shape: np.ndarray) -> pd.Series:
        """Return a mask of the texts, given a mask of the shapes."""
        is_same_for_all = by_shape.all() or not by_shape.any()
        passes = np.full(len(self), by_shape.all()) if is_same_for_all else by_shape.take(self.shape_of)
        return pd.Series(passes, self.text.index, copy=False)

    @cached_property
    def _few_shapes(self) -> list[str] | None:
        """The shapes as a list, if they are few enough for Python's `re` to be the quicker."""
        return as_arrow(self.shapes).to_pylist() if self.shapes.array.nbytes <= MAX_BYTES_FOR_PYTHON else None

    def matching(self, pattern: str) -> pd.Series:
        """Return a mask of the texts that match the pattern as a whole."""
        if self._few_shapes is not None:
            fits = re.compile(pattern, re.ASCII).fullmatch
            return self._by_text(np.array([bool(fits(shape)) for shape in self._few_shapes], bool))
        # On Arrow text, pandas 2.2 anchors only the outer branches of a pattern that is not in a group.
        return self.passing(lambda shapes: shapes.str.fullmatch(f"(?:{pattern})"))

    def containing(self, pattern: str) -> pd.Series:
        """Return a mask of the texts in which the pattern occurs."""
        return self.passing(lambda shapes: shapes.str.contains(pattern))

    def edited(self, edit: Edit) -> "ShapedTexts":
        """Return the texts after an edit. If it changes no shape, it is not run on the texts."""
        shapes = edit(self.shapes)
        return self if shapes.equals(self.shapes) else ShapedTexts(edit(self.text), shapes, self.shape_of)

    def replaced(self, pattern: str, new: str, *, regex: bool = True) -> "ShapedTexts":
        """Return the texts with every occurrence of the pattern replaced."""
        occurs = re.compile(pattern if regex else re.escape(pattern), re.ASCII).search
        if self._few_shapes is not None and not any(map(occurs, self._few_shapes)):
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

    def floats(self) -> pd.Series:
        """Return the texts as floats. Each must be spelt as Python spells a number."""
        unsigned = self.replaced(r"^\+", "").text
        return pd.Series(as_arrow(unsigned).cast(pa.float64()).to_numpy(), self.text.index)

    def parts(self, pattern: str) -> pd.DataFrame:
        """Return a column for each named group, and a row for each text that matches the pattern as a whole.

        A group that takes no part in the match is an empty text.
        """
        fitting = self.only(self.matching(pattern)).text
        names = re.compile(pattern).groupindex
        if fitting.empty:
            return pd.DataFrame(dict.fromkeys(names, fitting))
        groups = pc.extract_regex(as_arrow(fitting), f"^(?:{pattern})$")
        return pd.DataFrame({name: as_series(groups.field(name), fitting.index) for name in names}, copy=False)

    def first_sorted(self, mask: pd.Series) -> str:
        """Return the text that sorts first among those that a mask selects, or "" if it selects none."""
        return self.text[mask].min() if mask.any() else ""

    def lengths(self) -> Counter[int]:
        """Return how many texts have each length."""
        texts_by_shape = pd.Series(np.bincount(self.shape_of, minlength=len(self.shapes)))
        return Counter(texts_by_shape.groupby(self.shapes.str.len().to_numpy(int)).sum().to_dict())

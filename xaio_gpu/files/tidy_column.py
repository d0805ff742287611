"""A file's column of text, made ready to be parsed: tidy, with its shapes, and with each repeated text held once."""

import numpy as np
import pandas as pd

from ..common.forking import cached_property
from ..text import parsing
from ..text.numerals import Numerals
from ..text.shapes import ShapedTexts, as_series
from ..text.spelling import Spelling
from .chunks import ColumnTexts, is_worth_packing


def without_missing(texts: ShapedTexts, stated: Spelling) -> ShapedTexts:
    """Return the texts that do not stand for a missing amount."""
    return texts.only(~parsing.are_missing(texts, stated))


class TidyColumn:
    """One column of a file's text, or one chunk of it. No cell is null.

    Args:
        packs: Whether to hold each text once. By default, that is done if the first cells repeat.

    Attributes:
        codes: For each row, the position of its text; or None if each row has a text of its own.
        texts: The tidy texts, indexed by their positions.
    """

    def __init__(self, cells: pd.Series, stated: Spelling, *, packs: bool | None = None) -> None:
        self.stated = stated
        texts, self.codes = ColumnTexts.of(cells, is_worth_packing(cells) if packs is None else packs)
        self.texts = parsing.tidy_all(as_series(texts))
        self._floats_by_mark: dict[str, pd.Series | None] = {}

    @cached_property
    def known(self) -> ShapedTexts:
        """The texts that do not stand for a missing amount."""
        return without_missing(self.texts, self.stated)

    @cached_property
    def numerals(self) -> Numerals:
        return Numerals(self.known)

    def for_each_row(self) -> "TidyColumn":
        """Return the column with a text for each row."""
        return self if self.codes is None else TidyColumn(self.by_row(self.texts.text), self.stated, packs=False)

    def by_row(self, values: pd.Series) -> pd.Series:
        """Return a value for each row, given values indexed like `texts`. A row whose text has none is missing."""
        by_text = values.array
        if not values.index.equals(self.texts.text.index):  # `reindex` would build a hash table.
            positions = np.full(len(self.texts), -1)
            positions[values.index] = np.arange(len(values))
            by_text = by_text.take(positions, allow_fill=True)
        return pd.Series(by_text if self.codes is None else by_text[self.codes], copy=False)

    def floats(self, mark: str) -> pd.Series | None:
        """Return each row's number, or NaN if it is missing. Return None if a cell is neither, under this mark."""
        if mark not in self._floats_by_mark:
            are_numbers = self.numerals.count(mark) == len(self.known)
            floats = self.by_row(self.numerals.plain_spelling(mark).floats()) if are_numbers else None
            self._floats_by_mark[mark] = floats
        return self._floats_by_mark[mark]

"""A list that is built when it is first read."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .forking import cached_property

Element = TypeVar("Element")


class DeferredList(Sequence[Element]):
    """The list that a function returns, which is called only if an element is needed. It is pickled as that list."""

    def __init__(self, build: Callable[[], Sequence[Element]]) -> None:
        self._build = build

    @cached_property
    def _elements(self) -> Sequence[Element]:
        return self._build()

    def __len__(self) -> int:
        return len(self._elements)

    def __getitem__(self, position: Any) -> Any:
        return self._elements[position]

    def __reduce__(self) -> tuple[type, tuple[Sequence[Element]]]:
        return list, (self._elements,)

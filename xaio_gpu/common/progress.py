"""Progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[float], object]


@contextmanager
def progress(title: str, shown: bool) -> Iterator[Advance]:
    """A function to call with each finished fraction of a step. It does nothing unless `shown`."""
    if not shown:
        yield no_progress
        return
    from tqdm import tqdm

    layout = "{desc:<10} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"
    with tqdm(desc=title, total=1.0, bar_format=layout, smoothing=0, miniters=0) as bar:
        yield lambda fraction: bar.update(min(fraction, 1 - bar.n))
        bar.update(1 - bar.n)


def no_progress(fraction: float) -> None:
    """The Advance of a job that nobody watches."""

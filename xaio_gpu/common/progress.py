"""Progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

ProgressCallback = Callable[[float], object]
"""A callback that is given each further fraction of a long job as it is finished. The fractions add up to 1."""


@contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[ProgressCallback]:
    """Show a progress bar for the length of a `with` block, if `shown`, and yield the callback that advances it."""
    if not shown:
        yield no_progress
        return
    from tqdm import tqdm

    bar_format = "{desc:<10} {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left"
    with tqdm(desc=title, total=1.0, bar_format=bar_format, smoothing=0, miniters=0) as bar:
        yield lambda fraction: bar.update(min(fraction, 1 - bar.n))
        bar.update(1 - bar.n)


def no_progress(fraction: float) -> None:
    """Ignore the progress of a job that has no bar."""

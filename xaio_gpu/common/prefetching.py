"""The overlapping of reading with work."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Chunk = TypeVar("Chunk")


def prefetched(chunks: Iterable[Chunk]) -> Generator[Chunk, None, None]:
    """Yield the chunks, while another thread prepares the one that comes next."""
    remaining = iter(chunks)
    with ThreadPoolExecutor(1, "xaio_gpu") as pool:
        coming = pool.submit(next, remaining, None)
        while (chunk := coming.result()) is not None:
            coming = pool.submit(next, remaining, None)
            yield chunk

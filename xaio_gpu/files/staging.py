"""The hidden folder in which output is written until it is whole."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

if sys.platform != "win32":
    import fcntl

PREFIX = ".xaio-gpu-"
LOCK = "lock"  # Its writer holds it, and the system lets it go however that ends.


def _try_to_lock(file: IO[bytes]) -> bool:
    """False if another holds it, or the system has no locks."""
    if sys.platform == "win32":
        return False
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _remove_abandoned(parent: Path) -> None:
    for lock in parent.glob(f"{PREFIX}*/{LOCK}"):
        with contextlib.suppress(OSError), lock.open("rb+") as file:
            if _try_to_lock(file):
                shutil.rmtree(lock.parent)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The lock gets its name only once it is held, so that no other run can take the folder for abandoned."""
    unnamed = folder / f"{LOCK}.new"
    with unnamed.open("wb") as file:
        if _try_to_lock(file):
            unnamed.rename(folder / LOCK)
        yield


@contextlib.contextmanager
def hidden_folder(parent: Path, destination: Path) -> Iterator[Path]:
    """An empty folder that goes when the block ends. Those that killed runs left beside it go first.

    A failed write is reported by the destination's name.
    """
    _remove_abandoned(parent)
    try:
        with tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent) as hidden, _locked(Path(hidden)):
            files = Path(hidden) / "files"
            files.mkdir()
            yield files
    except OSError as error:
        is_of_another_file = error.filename is not None and PREFIX not in str(error.filename)
        if error.errno is None or is_of_another_file:
            raise
        raise OSError(error.errno, f"Cannot write {destination}: {error.strerror}") from error

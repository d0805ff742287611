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
LOCK = "lock"  # a file that the folder's writer holds; the system releases it however the writer ends


def _try_to_lock(file: IO[bytes]) -> bool:
    """Lock a file without waiting. Return False if another process holds it, or the system has no locks."""
    if sys.platform == "win32":
        return False
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _remove_abandoned(parent: Path) -> None:
    """Remove the hidden folders whose lock nobody holds, as their writers were killed."""
    for lock in parent.glob(f"{PREFIX}*/{LOCK}"):
        with contextlib.suppress(OSError), lock.open("rb+") as file:
            if _try_to_lock(file):
                shutil.rmtree(lock.parent)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock during the block.

    The lock file gets its name only once it is held, so that no other run can take the folder for abandoned.
    """
    unnamed = folder / f"{LOCK}.new"
    with unnamed.open("wb") as file:
        if _try_to_lock(file):
            unnamed.rename(folder / LOCK)
        yield


@contextlib.contextmanager
def hidden_folder(parent: Path, destination: Path) -> Iterator[Path]:
    """Yield an empty hidden folder in `parent`, and remove it when the block ends.

    Any that killed runs left there are removed first. A failed write is reported under the name of `destination`.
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

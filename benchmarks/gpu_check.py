"""The GPU check, from a checkout and without installing: python -m benchmarks.gpu_check FOLDER

Each step is a process that prints into its own file as it goes, so one that fails or runs out of time keeps what it
had found. Time that a step does not use goes to the later ones.
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from xaio_gpu.backends import cuda

ROOT = Path(__file__).resolve().parents[1]
SECONDS = 560  # leaves room to start and stop within ten minutes
REHEARSAL_SECONDS = 3600  # A mock builds each of CuPy's modules with g++, which says nothing of a GPU's time.


class Step(NamedTuple):
    file: str
    share: float  # of the time
    command: list[str]
    by_default: bool = True


def steps(rehearse: bool) -> dict[str, Step]:
    """Return the steps by name, in the order in which they run."""
    python = [sys.executable, "-u", "-m"]
    pytest = [*python, "pytest", "-v", "--require-gpu", "--tb=short", "-p", "no:cacheprovider"]
    small = ["--small"] if rehearse else []

    def tests(which: str) -> list[str]:
        return [*pytest, "-m", f"gpu and {which}", *(["-k", "not large_tables"] if rehearse else [])]

    def sanitized(tool: str) -> list[str]:
        kernels = [*pytest, "--no-memory-pool", "tests/internals/test_cuda.py", "-k", "every_kernel or widest_match"]
        return kernels if rehearse else ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *kernels]

    return {
        "job": Step("job.md", 4, [*python, "benchmarks.gpu_job", *small]),
        "tests": Step("tests.txt", 6, tests("essential")),
        "memcheck": Step("memcheck.txt", 2, sanitized("memcheck")),
        "racecheck": Step("racecheck.txt", 3, sanitized("racecheck")),
        "table": Step("table.md", 8, [*python, "benchmarks.gpu", *small]),
        "rows": Step("rows.md", 1, [*python, "benchmarks.gpu_rows", *small]),
        "trees": Step("trees.md", 2, [*python, "benchmarks.gpu_trees", *small]),
        "profile": Step("profile.md", 2, [*python, "benchmarks.gpu_profile", *small]),
        "more-tests": Step("more-tests.txt", 28, tests("not essential"), by_default=False),
    }


def run(command: list[str], output: Path, seconds: float) -> str:
    """Run one step, and say how it ended."""
    with output.open("w", encoding="utf-8") as file:
        try:
            process = subprocess.Popen(command, cwd=ROOT, stdout=file, stderr=file, start_new_session=True)
        except FileNotFoundError:
            return f"{command[0]} is not on the PATH"
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        return "out of time"
    finally:
        with contextlib.suppress(ProcessLookupError):  # Its children too, or they would keep the GPU.
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    return f"exit status {status}" if status else "passed"


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for a file per step, and summary.txt")
    parser.add_argument("--only", nargs="+", choices=list(steps(rehearse=False)), help="default: all but more-tests")
    parser.add_argument("--seconds", type=float, help=f"for all steps together (default: {SECONDS} on a GPU)")
    parser.add_argument("--rehearse", action="store_true", help="small sizes and no compute-sanitizer, for a mock GPU")
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    deadline = time.monotonic() + (options.seconds or (REHEARSAL_SECONDS if options.rehearse else SECONDS))
    try:
        name = cuda.open_device().name
    except cuda.NoGpuError as error:
        print(f"GPU CHECK FAILED: {error}", file=sys.stderr)
        return 1
    except cuda.GpuError as error:
        name = f"a GPU that fails: {error}"  # The steps' files will hold the whole error.
    options.folder.mkdir(parents=True, exist_ok=True)

    def say(text: str) -> None:
        print(text, flush=True)
        with (options.folder / "summary.txt").open("a", encoding="utf-8") as summary:
            print(text, file=summary)

    say(f"{'Rehearsing' if options.rehearse else 'Checking'} on {name}")
    all_steps = steps(options.rehearse).items()
    wanted = options.only or [title for title, step in all_steps if step.by_default]
    chosen = {title: step for title, step in all_steps if title in wanted}
    shares_left = sum(step.share for step in chosen.values())
    failed = []
    for title, step in chosen.items():
        start = time.monotonic()
        outcome = run(step.command, options.folder / step.file, (deadline - start) * step.share / shares_left)
        shares_left -= step.share
        say(f"{title}: {outcome}, {time.monotonic() - start:.0f} s; see {step.file}")
        if outcome != "passed":
            failed.append(title)
    say(f"GPU CHECK FAILED: {', '.join(failed)}" if failed else "GPU check passed")
    return 1 if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())

"""The whole GPU check, from a checkout and without installing: python -m benchmarks.gpu_check

Runs the `gpu` tests, compute-sanitizer and the GPU benchmark. Each step has a time limit, and together they have
under 8 minutes. It fails if a step fails or runs out of time, and at once if there is no GPU.
"""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from xaio_gpu.backends import cuda

PYTEST = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "--require-gpu", "-p", "no:cacheprovider"]


def sanitized(tool: str) -> list[str]:
    tests = ["--no-memory-pool", "-k", "every_kernel or tally"]
    return ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *PYTEST, *tests]


STEPS = [  # title, seconds allowed, command
    ("gpu tests", 230, PYTEST),
    ("memcheck", 35, sanitized("memcheck")),
    ("racecheck", 35, sanitized("racecheck")),
    ("benchmark", 170, [sys.executable, "-m", "benchmarks.gpu"]),
]


def main() -> int:
    try:
        print(f"Checking on {cuda.open_device().name}", flush=True)
    except RuntimeError as error:
        print(f"GPU CHECK FAILED: {error}", file=sys.stderr)
        return 1
    failed = []
    for title, seconds, command in STEPS:
        start = time.perf_counter()
        if not shutil.which(command[0]):
            outcome = f"{command[0]} is not on the PATH"
        else:
            try:
                status = subprocess.run(command, cwd=Path(__file__).parents[1], timeout=seconds).returncode
                outcome = f"exit status {status}" if status else "passed"
            except subprocess.TimeoutExpired:
                outcome = "out of time"
        print(f"== {title}: {outcome}, {time.perf_counter() - start:.0f} s", flush=True)
        failed += [title] * (outcome != "passed")
    print(f"GPU CHECK FAILED: {', '.join(failed)}" if failed else "GPU check passed")
    return int(bool(failed))


if __name__ == "__main__":
    raise SystemExit(main())

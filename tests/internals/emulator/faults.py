"""Plants faults in the kernels, and runs the kernel checks on each.

    python -m tests.internals.emulator.faults LIBRARY NUMBER...

One build holds every fault, and the variable `planted` picks one. Number 0 is the sources as they are.
"""

import ctypes
import os
import re
import sys
import tempfile
import traceback

from .. import emulator, kernel_checks

FINDINGS = ("data race", "buffer-overflow", "AssertionError")  # from each sanitizer, and from a wrong result

# kind: (what to find, what it becomes). FAULT stands for the condition that this one is planted.
KINDS = {
    "plain add": (r"(?<!void )\b(atomicAdd|add_global|add_shared)\(", r"PLAIN_IF(FAULT, \1, "),
    "no barrier": (r"__syncthreads\(\);", r"if (!FAULT) __syncthreads();"),
    "unset shared memory": (r"\b\w+\[slot\] = 0;", r"if (!FAULT) \g<0>"),
    "out of bounds": (r"values\[k\] = cells\[", r"\g<0>FAULT * 1024 + "),
}


def plant(source):
    """The source with every fault in it, and each one's kind and line, by its number."""
    faults = {}
    lines = source.splitlines()
    for position, line in enumerate(lines):
        for kind, (pattern, replacement) in KINDS.items():

            def numbered(found, kind=kind, line=line, replacement=replacement):
                faults[len(faults) + 1] = kind, line.strip()
                return found.expand(replacement).replace("FAULT", f"(planted == {len(faults)})")

            lines[position] = re.sub(pattern, numbered, lines[position])
    return "\n".join(lines), faults


def check_and_exit(fault, device):
    ctypes.c_int.in_dll(device.module.library, "planted").value = fault
    try:
        kernel_checks.check_all(device)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def finding_with(fault, device):
    """Run the checks in a child process, since a sanitizer ends it at the first finding."""
    with tempfile.TemporaryFile("w+") as log:
        child = os.fork()
        if not child:
            os.dup2(log.fileno(), sys.stderr.fileno())
            check_and_exit(fault, device)
        _, status = os.waitpid(child, 0)
        log.seek(0)
        printed = log.read()
    print(printed, file=sys.stderr, flush=True)
    return next((finding for finding in FINDINGS if finding in printed), "crash" if status else "nothing")


if __name__ == "__main__":
    emulated = emulator.Device(sys.argv[1])
    kernel_checks.game_and_sums()  # Fitted once, before the forks.
    for link in kernel_checks.LINKS:
        kernel_checks.results_under(link)
    for number in map(int, sys.argv[2:]):
        print(number, finding_with(number, emulated), flush=True)

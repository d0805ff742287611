"""Compiles the CUDA kernels and prints what each uses. Needs CuPy, but no GPU: python -m benchmarks.kernels"""

import re
import sys
from typing import NamedTuple

from xaio_gpu.backends import cuda


class Compiled(NamedTuple):
    """What NVRTC makes of the kernels."""

    ptx: str
    log: str


def compile_kernels(architecture: str) -> Compiled:
    """Compile to machine code, with the options that the package and CuPy give NVRTC."""
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(cuda.kernel_source(), "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(
            program, [*cuda.COMPILER_OPTIONS, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v"]
        )
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(program)) from error
    if not nvrtc.getCUBIN(program):
        raise RuntimeError("NVRTC produced no machine code.")
    return Compiled(nvrtc.getPTX(program).decode(), nvrtc.getProgramLog(program))


def run_as_ptx_on_a_mock(device: cuda.Device) -> None:
    """Under the mock runtime `real_cupy`, make the device interpret NVRTC's PTX in place of g++'s build."""
    if "real_cupy" in sys.modules:
        from real_cupy import ptx

        device.module = ptx.Module(compile_kernels("sm_90").ptx)
        device.name += ", running NVRTC's PTX"


def resources(architecture: str) -> dict[str, dict[str, int]]:
    """Return each kernel's registers, spilled bytes and shared bytes."""

    def number(pattern: str, text: str) -> int:
        return sum(map(int, re.findall(pattern, text)))

    return {
        report.split("'")[0]: {
            "registers": number(r"Used (\d+) registers", report),
            "spilled": number(r"(\d+) bytes (?:spill|stack frame)", report),
            "shared": number(r"(\d+) bytes smem", report),
        }
        for report in compile_kernels(architecture).log.split("Compiling entry function '")[1:]
    }


if __name__ == "__main__":
    older, newer = resources("sm_80"), resources("sm_90")
    print("| Kernel | Registers, sm_80 | Registers, sm_90 | Spilled bytes | Shared bytes |\n|---|---|---|---|---|")
    for name, usage in sorted(newer.items()):
        spilled = older[name]["spilled"] + usage["spilled"]
        print(f"| `{name}` | {older[name]['registers']} | {usage['registers']} | {spilled} | {usage['shared']} |")

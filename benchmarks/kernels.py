"""Compiles the CUDA kernels and prints what each uses. Needs CuPy, but no GPU: python -m benchmarks.kernels"""

import re

from xaio_gpu.backends import cuda


def compile_kernels(architecture: str) -> dict[str, dict[str, int]]:
    """Each kernel's registers, spilled bytes and shared bytes."""
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(cuda.source(), "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*cuda.OPTIONS, f"-arch={architecture}", "--ptxas-options=-v"])
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(program)) from error
    if not nvrtc.getCUBIN(program):
        raise RuntimeError("NVRTC produced no machine code.")

    def number(pattern: str, text: str) -> int:
        return sum(map(int, re.findall(pattern, text)))

    return {
        report.split("'")[0]: {
            "registers": number(r"Used (\d+) registers", report),
            "spilled": number(r"(\d+) bytes (?:spill|stack frame)", report),
            "shared": number(r"(\d+) bytes smem", report),
        }
        for report in nvrtc.getProgramLog(program).split("Compiling entry function '")[1:]
    }


if __name__ == "__main__":
    older, newer = compile_kernels("sm_80"), compile_kernels("sm_90")
    print("| Kernel | Registers, sm_80 | Registers, sm_90 | Spilled bytes | Shared bytes |\n|---|---|---|---|---|")
    for name, usage in sorted(newer.items()):
        spilled = older[name]["spilled"] + usage["spilled"]
        print(f"| `{name}` | {older[name]['registers']} | {usage['registers']} | {spilled} | {usage['shared']} |")

"""CuPy checks none of a kernel's arguments, so the tests check each launch against the kernel's signature."""

import re

import numpy as np

from xaio_gpu.backends import cuda
from xaio_gpu.backends.arrays import on_device

SCALARS = {"i64": np.int64, "double": np.float64}
POINTERS = SCALARS | {"u64": np.uint64, "int": np.int32, "unsigned char": np.uint8, "bool": np.bool_}

# Each kernel's parameters, as (type, "*" for a pointer, name).
SIGNATURES = {
    name: re.findall(r"\s*(?:const )?([\w ]+?)(\*?) (\w+)(?:,|$)", parameters)
    for name, parameters in re.findall(r"^KERNEL (\w+)\(([^)]*)\)", cuda.kernel_source(), re.MULTILINE)
}


def check_argument(where, kind, is_pointer, argument):
    if not is_pointer:
        assert type(argument) is SCALARS[kind], f"{where} is {kind}, but got {type(argument)}"
        return
    assert on_device(argument), f"{where} got {type(argument)}"
    assert argument.flags.c_contiguous, f"{where} is not contiguous"
    fits = argument.dtype.kind in "biuf" if kind == "void" else argument.dtype == POINTERS[kind]
    assert fits, f"{where} got {argument.dtype}"


class CheckedModule:
    """Wraps a cupy.RawModule, and checks the arguments of every launch."""

    def __init__(self, module):
        self.module = module

    def get_function(self, name):
        def launch(grid, block, arguments):
            for (kind, star, parameter), argument in zip(SIGNATURES[name], arguments, strict=True):
                check_argument(f"{name}({parameter})", kind, bool(star), argument)
            self.module.get_function(name)(grid, block, arguments)

        return launch

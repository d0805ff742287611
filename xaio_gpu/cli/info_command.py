"""`xaio-gpu info`, which prints the versions and says which back ends work."""

import argparse
import platform

import numpy as np
import pandas as pd

from .. import backends
from ..common.version import __version__
from . import shared_options
from .file_options import Commands


def add_command(commands: Commands) -> None:
    shared_options.new_command(commands, "info", _run, "say which back ends work here, and why the others do not")


def _run(_: argparse.Namespace) -> None:
    print(
        f"xaio-gpu {__version__}, Python {platform.python_version()}, NumPy {np.__version__}, pandas {pd.__version__}"
    )
    for name, (works, detail) in backends.backend_status().items():
        print(f"{name:<6} {'works' if works else 'unavailable'}: {detail}")

"""The package and the command import only what is used."""

import os
import subprocess
import sys
from pathlib import Path

import xaio_gpu


def test_a_command_imports_no_other():
    program = (
        "import sys, xaio_gpu; assert 'pandas' not in sys.modules; import xaio_gpu.cli;"
        "xaio_gpu.cli.main('explain absent.csv --target y'.split()); print(*sys.modules)"
    )
    in_checkout = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    imported = set(subprocess.check_output([sys.executable, "-c", program], env=in_checkout, text=True).split())
    assert "xaio_gpu.explainer" in imported
    assert not imported & {"xaio_gpu.fairness", "xaio_gpu.compare", "xaio_gpu.plot", "xaio_gpu.cli.apply_command"}


def test_every_public_name_is_there():
    assert all(hasattr(xaio_gpu, name) for name in xaio_gpu.__all__)
    assert set(xaio_gpu.__all__) <= set(dir(xaio_gpu))
    assert not hasattr(xaio_gpu, "Explaner")

"""Arrays of PyTorch, JAX and Numba are taken as CuPy's or NumPy's are: by stand-ins, and on a GPU by the libraries."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from xaio_gpu import Explainer, Fairness, explain_gap, permutation_importance

from .helpers import assert_same_bits

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.integers(0, 2, 300), RNG.normal(size=(300, 2))]).astype(np.float32)
Y = (X[:, 0] + X[:, 1] > 0.5).astype(np.float32)
COLUMNS = {"group": X[:, 0], "a": X[:, 1], "b": X[:, 2], "y": Y}


class NumbaArray:
    """Has the CUDA array interface, and none of CuPy's methods."""

    def __init__(self, array):
        self.array = array
        self.shape = array.shape
        self.ndim = array.ndim

    def __len__(self):
        return len(self.array)

    @property
    def __cuda_array_interface__(self):
        return self.array.__cuda_array_interface__


class JaxArray(NumbaArray):
    """Also speaks DLPack, and may lie in main memory. It cannot be changed."""

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.array, dtype)

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=type(self))

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class TensorWithGradients(JaxArray):
    """A PyTorch model's output, which gives up its memory only when it is detached."""

    requires_grad = True

    def refuse(self, *_, **__):
        raise RuntimeError("Can't share a tensor that requires grad.")

    __array__ = __dlpack__ = refuse
    __cuda_array_interface__ = property(refuse)

    def detach(self):
        return JaxArray(self.array)


STAND_INS = {"like Numba": NumbaArray, "like JAX": JaxArray, "like PyTorch": TensorWithGradients}


@pytest.fixture(
    params=[
        *(pytest.param(name, marks=[pytest.mark.gpu, pytest.mark.essential]) for name in STAND_INS),
        *(pytest.param(name, marks=pytest.mark.gpu) for name in ("torch", "jax")),
    ]
)
def to_gpu(request, monkeypatch):
    if request.param in STAND_INS:
        return lambda array: STAND_INS[request.param](pytest.importorskip("cupy").asarray(array))
    if "real_cupy" in sys.modules:
        pytest.skip("no GPU for another library")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    library = pytest.importorskip(request.param)
    if request.param == "torch":
        return lambda array: library.tensor(array, device="cuda", requires_grad=True)
    return library.device_put


def check_fits(convert, backend):
    expected = Explainer(backend="numpy").fit(X, Y)
    explainer = Explainer().fit(convert(X), convert(Y))
    assert explainer.backend_used == backend
    assert_same_bits(explainer, expected)
    assert explainer.explain(convert(X)).values.tobytes() == expected.explain().values.tobytes()

    columns = {name: convert(column) for name, column in COLUMNS.items()}
    assert_same_bits(*(Explainer(backend="cpu").fit(table, target_cols="y") for table in (columns, COLUMNS)))
    assert explain_gap(columns, "y", by="group").sentence == explain_gap(COLUMNS, "y", by="group").sentence
    audits = (Fairness().fit(table, ["group"], predict_col="y", favourable=1).groups for table in (columns, COLUMNS))
    pd.testing.assert_frame_equal(*audits)


def test_on_a_gpu(to_gpu):
    check_fits(to_gpu, "cuda")


@pytest.mark.parametrize("kind", [JaxArray, TensorWithGradients])
def test_in_main_memory(kind):
    check_fits(kind, "cpu")


@pytest.mark.parametrize("kind", [JaxArray, TensorWithGradients])
def test_a_model_gets_arrays_of_its_own_library(kind, device):
    def model(rows):
        return type(rows)(rows.array[:, 0] + rows.array[:, 1])

    given = (kind(device.xp.asarray(array)) for array in (X, Y))
    expected = permutation_importance(lambda rows: rows[:, 0] + rows[:, 1], X, Y, metric="rmse")
    pd.testing.assert_frame_equal(permutation_importance(model, *given, metric="rmse"), expected)


def test_without_cupy_the_message_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match=r"NumbaArray in GPU memory needs CuPy.*`cuda12`"):
        Explainer().fit(NumbaArray(SimpleNamespace(shape=(3, 2), ndim=2, __cuda_array_interface__={})), target_cols=1)

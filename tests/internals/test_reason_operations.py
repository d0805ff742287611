"""The back ends' ranking of values, and their joining of text."""

import json

import numpy as np
import pytest

from xaio_gpu.backends import Hardware, Runner

from .kernel_checks import check_reasons


@pytest.fixture(params=["numpy", "cpu"])
def host(request):
    with Runner(Hardware(request.param)) as runner:
        yield runner.host


def spelt(numbers, host):
    numbers = np.array([numbers], float)
    return host.join_texts([""], np.zeros(numbers.shape, np.int32), numbers).to_pylist()


@pytest.mark.parametrize("host", ["cpu"], indirect=True)
@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("sign", [0, 1, -1])
def test_kernels_rank_as_numpy_does(host, targets, sign):
    check_reasons(host, targets, sign)


@pytest.mark.old_versions
def test_numbers_have_the_digits_of_repr(host, rng):
    powers = np.append(2.0 ** np.arange(-1074, 1024), [float(f"1e{exponent}") for exponent in range(-323, 309)])
    numbers = np.concatenate(
        [
            *(powers, np.nextafter(powers, 0), -np.nextafter(powers, np.inf)),
            rng.integers(0, 0x7FF << 52, 5000).view(float),
            rng.random(2000).round(6) * 100,
            rng.integers(-(2**53), 2**53, 2000) / 2.0 ** rng.integers(0, 60, 2000),
        ]
    ).tolist()

    def digits(text):
        return text.partition("e")[0].replace(".", "").strip("-0")

    for number, text in zip(numbers, spelt(numbers, host), strict=True):
        assert (repr(json.loads(text)), digits(text)) == (repr(number), digits(repr(number)))


@pytest.mark.old_versions
def test_where_exponents_start(host):
    texts = ["0.0", "-0.0", "100.0", "9999999999.0", "1e+10", "-1.5e+100", "0.000001", "9.9e-7"]
    assert spelt([*map(float, texts)], host) == texts


@pytest.mark.old_versions
def test_pieces_and_numbers_alternate(host):
    choices = np.array([[1, 0, 2], [2, 0, 2], [3, 0, 0]], np.int32)
    numbers = np.array([[0.5, np.nan, np.nan], [2, np.nan, 7.25]])
    assert host.join_texts(["", "é", ";", "\ud800"], choices, numbers).to_pylist() == ["é0.5;2.0?", "", ";;7.25"]
    assert host.join_texts([""], choices[:, :0].copy(), numbers[:, :0].copy()).to_pylist() == []

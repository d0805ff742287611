"""What the learner is given and what it makes of it, where no result shows that."""

import pytest

from xaio_gpu.counting.learning_sample import MAX_RECORDS
from xaio_gpu.surrogate.surrogate import learn
from xaio_gpu.surrogate.terms import TermKind

from ..helpers import by_default
from ..test_evidence import coarse_table
from ..test_same_bits import long_rides, plain_fit
from .insides import fit_of


def test_the_rides_take_every_kind_of_term():
    """Or else the tests of equal bits would prove little."""
    direct = fit_of(plain_fit("direct", "classes"))
    kinds = {term.kind for term in learn(direct.diagnostics.sample, direct.diagnostics.learner_options).terms}
    assert kinds >= set(TermKind) - {TermKind.FINE_CURVE}
    assert direct.engine.tables.cycles
    assert direct.engine.target.solved_classes == 3


def test_the_long_rides_are_sampled():
    sample = fit_of(plain_fit("smoothed", "sampled amount")).diagnostics.sample
    assert sample.records == MAX_RECORDS < len(long_rides().drop_duplicates())


@pytest.mark.parametrize("noisy", [False, True])
def test_equal_rows_of_a_coarse_table_are_not_redundant(noisy, rng):
    df, _ = coarse_table(rng, noisy)
    assert fit_of(by_default(df)).fitted_rows.redundancy < 1.001

"""The guard against unexpected skips."""

import pytest

from . import skips

IN_A_TEST = "import pytest\ndef test_it():\n    pytest.skip({!r})"
AT_IMPORT = "import pytest\npytest.importorskip('moved_away')"


@pytest.mark.parametrize(
    ("source", "ci", "outcome"),
    [
        (IN_A_TEST.format("no GPU"), "true", "skipped"),
        (IN_A_TEST.format("not today"), "true", "failed"),
        (IN_A_TEST.format("not today"), "", "skipped"),
        (AT_IMPORT, "true", "errors"),
    ],
)
def test_only_expected_skips_pass_in_ci(source, ci, outcome, pytester, monkeypatch):
    monkeypatch.setenv("CI", ci)
    pytester.makepyfile(source)
    pytester.runpytest_inprocess(plugins=[skips]).assert_outcomes(**{outcome: 1})
    monkeypatch.undo()

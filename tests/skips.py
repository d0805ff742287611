"""In CI, a skip fails unless its reason is one that CI is known to have. So no test can drop out unnoticed."""

import os

import pytest

EXPECTED = (
    "no GPU",
    "this machine has a GPU",
    "could not import 'cudf'",
    "the reference data in ../shared is not here",
)


def fail_if_unexpected(report):
    if report.skipped and os.environ.get("CI"):
        reason = str(report.longrepr[-1] if isinstance(report.longrepr, tuple) else report.longrepr)
        if not any(expected in reason for expected in EXPECTED):
            report.outcome = "failed"
            report.longrepr = f"An unexpected skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_unexpected((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_unexpected((yield))

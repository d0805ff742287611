"""A child that is forked beside busy threads inherits no held lock."""

import os
import threading
import time

import pytest
from numba.core.compiler_lock import global_compiler_lock

from xaio_gpu import Explainer
from xaio_gpu.common import forking
from xaio_gpu.encoding import matching

from ..helpers import customers, in_forked_child

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


def test_fork_while_a_thread_explains(monkeypatch, tmp_path):
    """The thread is stopped in the middle of a property that is computed once."""
    df = customers()
    fitted = Explainer().fit(df, target_cols="churn")
    fitted.save(tmp_path / "fit")
    explainer = Explainer.load(tmp_path / "fit")
    has_stopped, may_go_on = threading.Event(), threading.Event()
    cut = matching.Matcher._cut

    def stopping(*arguments):
        if not has_stopped.is_set():
            has_stopped.set()
            may_go_on.wait()
        return cut(*arguments)

    def child():
        assert explainer.explain(df).values.tobytes() == fitted.explain().values.tobytes()

    monkeypatch.setattr(matching.Matcher, "_cut", stopping)
    thread = threading.Thread(target=explainer.explain, args=[df])
    thread.start()
    try:
        assert has_stopped.wait(60)
        in_forked_child(child)
    finally:
        may_go_on.set()
        thread.join()


@pytest.mark.parametrize("lock", [global_compiler_lock, forking.IMPORT_LOCK], ids=["compiling", "importing"])
def test_a_fork_waits_for_a_thread_that_loads_the_kernels(lock):
    is_held = threading.Event()

    def hold():
        with lock:
            is_held.set()
            time.sleep(0.3)

    def child():
        with lock:
            pass

    thread = threading.Thread(target=hold)
    thread.start()
    is_held.wait()
    in_forked_child(child)
    thread.join()

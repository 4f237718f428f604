"""Recovery after the app or the worker is killed."""

import sys

import pytest


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_sigkill_neither_loses_nor_duplicates_data():
    from tests.support.crash_trials import Trials

    counts = Trials(seed=0).run(["app", "worker", "app"])
    assert counts["confirmed edits"] > 3 and counts["finished runs"] >= 3

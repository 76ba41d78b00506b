"""Work that is shared among threads."""

import threading

import pytest

from tosajit.host import spreading


@pytest.fixture(autouse=True)
def _four_cores(monkeypatch):
    monkeypatch.setattr(spreading, "cores", lambda: 4)


@pytest.mark.parametrize("count", [0, 1, 2, 100])
def test_results_are_in_order_and_no_thread_is_left(count):
    before = threading.enumerate()
    assert spreading.spread(str, range(count)) == [str(i) for i in range(count)]
    assert threading.enumerate() == before


def test_items_run_side_by_side():
    together = threading.Barrier(3, timeout=60)
    assert sorted(spreading.spread(lambda _: together.wait(), range(3))) == [0, 1, 2]


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_an_error_reaches_the_caller_after_all_threads_end(error):
    def fail_once(i):
        if i == 7:
            raise error

    before = threading.enumerate()
    with pytest.raises(error):
        spreading.spread(fail_once, range(100))
    assert threading.enumerate() == before


def test_without_threads_the_caller_does_it_all(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert spreading.spread(abs, [-1, -2, -3]) == [1, 2, 3]

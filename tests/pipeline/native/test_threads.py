"""The native thread pool."""

import ctypes
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from layers import layer_input, weighted
from models import Model
from reference import assert_matches, random
from samples import run_python

import tosajit

linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def network(format):
    m, rng = Model(), np.random.default_rng(0)
    x = layer_input(m, (1, 30, 31, 32), format, rng)
    for operator, shape, axis in [
        ("CONV_2D", (48, 3, 3, 32), 0),
        ("DEPTHWISE_CONV_2D", (1, 3, 3, 48), 3),
        ("CONV_2D", (40, 1, 1, 48), 0),
    ]:
        filter, bias, options = weighted(m, x, format, shape, axis, rng)
        x = m.add(operator, x, filter, bias, stride_h=1, stride_w=1, **options)
    return m.build(x, m.add("MEAN", m.add("TRANSPOSE", m.add("RESIZE_BILINEAR", x, [61, 50]), [0, 3, 1, 2]), [3]))


def same_bits(got, want):
    return [y.tobytes() for y in got] == [y.tobytes() for y in want]


@pytest.mark.parametrize("format", ["float32", "int8"])
@pytest.mark.parametrize("threads", [2, 3, 7])
def test_results_do_not_depend_on_the_thread_count(format, threads, monkeypatch):
    monkeypatch.setattr(tosajit.runtime, "cores", lambda: 64)
    content, x = network(format), random((1, 30, 31, 32), format)
    want, model = assert_matches(content, x), tosajit.compile(content, threads=threads)
    assert "tosajit_share" in tosajit.lower(content, "llvm", threads=threads)
    assert all(same_bits(model(x), want) for _ in range(20))


def test_callers_share_one_pool():
    model = tosajit.compile(network("int8"), threads=2)
    inputs = [random((1, 30, 31, 32), "int8", seed) for seed in range(40)]
    with ThreadPoolExecutor(4) as callers:
        assert all(map(same_bits, callers.map(model, inputs), [model(x) for x in inputs]))


def share(model, step, tasks, pieces):
    """Give the model's pool a job whose step is `step(thread, origin, begin, end)`."""
    callback = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)(lambda frame, *arguments: step(*arguments))
    run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 2)(model._code.address("tosajit_share"))
    run(model._team.address, callback, None, tasks, pieces)


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_each_task_runs_once_and_after_those_since_its_origin(threads, monkeypatch):
    monkeypatch.setattr(tosajit.runtime, "cores", lambda: 64)
    model, rng, calls = tosajit.compile(network("int8"), threads=threads), np.random.default_rng(0), []
    for tasks in [2, 3, 1000, *rng.integers(2, 300, 100).tolist()]:
        calls.clear()
        share(model, lambda *call: calls.append(call), tasks, int(rng.integers(1, tasks + 1)))
        ran = [[] for _ in range(threads)]
        for thread, origin, begin, end in calls:
            assert ran[thread][len(ran[thread]) - (begin - origin) :] == list(range(origin, begin))
            ran[thread] += range(begin, end)
        assert sorted(task for some in ran for task in some) == list(range(tasks))


@pytest.mark.parametrize("slow", [0, 1])
def test_a_slow_thread_is_relieved_of_the_rest_of_its_share(slow, monkeypatch):
    monkeypatch.setattr(tosajit.runtime, "cores", lambda: 2)
    model, counts = tosajit.compile(network("int8"), threads=2), [0, 0]
    started, relieved = threading.Event(), threading.Event()

    def step(thread, origin, begin, end):
        counts[thread] += end - begin
        if thread == slow:
            started.set()
            relieved.wait(30)
        elif started.wait(30) and sum(counts) == 64:
            relieved.set()

    share(model, step, 64, 64)
    assert (counts[slow], counts[1 - slow]) == (16, 48)


@linux
def test_one_pool_serves_all_models_sleeps_when_idle_and_ends_with_the_last(tmp_path):
    (tmp_path / "model").write_bytes(network("int8"))
    code = """if True:
        import gc, sys, time, numpy as np, tosajit
        from pathlib import Path

        def states():
            found = {task.name: (task / "stat").read_text() for task in Path("/proc/self/task").iterdir()}
            return {name: stat.rpartition(")")[2].split()[0] for name, stat in found.items()}

        def eventually(condition):
            return any(condition() or time.sleep(0.01) for _ in range(3000))

        tosajit.runtime.cores = lambda: 4
        before = states().keys()
        models = [tosajit.compile(sys.argv[1], threads=threads) for threads in (2, 1000, 3, 2)]
        del models[0]
        [model(np.zeros((1, 30, 31, 32), "int8")) for model in models]
        workers = states().keys() - before
        print(len(workers), eventually(lambda: {states()[worker] for worker in workers} == {"S"}))
        del models
        gc.collect()
        print(eventually(lambda: not workers & {task.name for task in Path("/proc/self/task").iterdir()}))"""
    tosajit.compile(tmp_path / "model", threads=2)
    assert run_python(code, tmp_path / "model").split() == ["3", "True", "True"]


def test_each_job_keeps_to_the_threads_of_its_model(monkeypatch):
    monkeypatch.setattr(tosajit.runtime, "cores", lambda: 64)
    models, calls = {threads: tosajit.compile(network("int8"), threads=threads) for threads in (1, 2, 3, 7)}, []
    for threads in np.random.default_rng(0).choice([2, 3, 7], 300).tolist():
        calls.clear()
        share(models[threads], lambda *call: calls.append(call), 50, 20)
        assert sorted(task for _, _, begin, end in calls for task in range(begin, end)) == list(range(50))
        assert max(thread for thread, *_ in calls) < threads


def test_a_worker_that_was_left_out_comes_back(monkeypatch):
    monkeypatch.setattr(tosajit.runtime, "cores", lambda: 64)
    few, many = (tosajit.compile(network("int8"), threads=threads) for threads in (2, 4))
    for _ in range(5):
        few(random((1, 30, 31, 32), "int8"))
        all_there = threading.Barrier(4, timeout=30)
        share(many, lambda *_, barrier=all_there: barrier.wait(), 4, 4)
        assert not all_there.broken


def test_callers_of_models_with_different_threads(monkeypatch):
    monkeypatch.setattr(tosajit.runtime, "cores", lambda: 64)
    x = random((1, 30, 31, 32), "int8")
    models = [tosajit.compile(network("int8"), threads=threads) for threads in (1, 2, 5, 3)]
    with ThreadPoolExecutor(3) as callers:
        want, *others = callers.map(lambda model: model(x), models * 50)
    assert all(same_bits(got, want) for got in others)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_model_works_in_a_forked_child():
    model, x = tosajit.compile(network("int8"), threads=2), random((1, 30, 31, 32), "int8")
    want = model(x)
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(not same_bits(model(x), want)))
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert same_bits(model(x), want)

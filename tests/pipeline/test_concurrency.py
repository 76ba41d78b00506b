"""One model in many threads and processes."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import assert_same, litert, random
from samples import DIGITS, counter, dense, lookup, run_python

import tosajit


@pytest.mark.parametrize("threads", [1, 2])
def test_calls_from_many_threads(threads):
    model = tosajit.compile(DIGITS, threads=threads, input_shapes={0: (64, 8, 8, 1)})
    batches, reference = random((8, 64, 8, 8, 1), "int8"), litert(DIGITS.read_bytes())
    wanted = [np.concatenate([reference(image[None])[0] for image in batch]) for batch in batches]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model, list(batches) * 50))
    assert_same([y for (y,) in results], wanted * 50)


def test_calls_with_state_take_turns():
    model = tosajit.compile(counter())
    with ThreadPoolExecutor(8) as pool:
        totals = [y[0] for (y,) in pool.map(model, np.ones((2000, 2), np.float32))]
    assert sorted(totals) == list(range(11, 2011))


def test_a_failure_stays_in_its_own_call():
    model, table = tosajit.compile(lookup()), random((4, 3))
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(model, table, np.int32([i % 5])) for i in range(1000)]
    assert [isinstance(call.exception(), tosajit.Error) for call in calls] == [i % 5 == 4 for i in range(1000)]
    assert all((call.result()[0] == table[i % 5]).all() for i, call in enumerate(calls) if i % 5 < 4)


def test_compiling_in_many_threads():
    contents, x = [dense(seed) for seed in (11, 12, 13)] * 2, random((1, 8), "int8")
    with ThreadPoolExecutor(6) as pool:
        for content, model in zip(contents, pool.map(tosajit.compile, contents), strict=True):
            assert_same(model(x), litert(content)(x))


@pytest.mark.parametrize("warm", [True, False])
def test_a_pickled_model_hits_the_cache_or_compiles(warm, tmp_path, monkeypatch):
    model = tosajit.compile(dense(), threads=2, input_shapes={"x": (2, 8)})
    (tmp_path / "model").write_bytes(pickle.dumps((model, x := random((2, 8), "int8"))))
    if not warm:
        monkeypatch.setenv("TOSAJIT_CACHE_DIR", str(tmp_path))
    code = "import pickle, sys; model, x = pickle.load(open(sys.argv[1], 'rb')); print(model(x), 'mlir' in sys.modules)"
    assert run_python(code, tmp_path / "model") == f"{model(x)} {not warm}"


def test_a_copy_takes_the_state_and_goes_its_own_way():
    model, x = tosajit.compile(tosajit.load(counter())), np.float32([1, 2])
    model(x)
    twin = copy.deepcopy(model)
    assert [m(x)[0].tolist() for m in (twin, twin, model)] == [[12, 24], [13, 26], [12, 24]]
    twin.reset()
    assert twin(x)[0].tolist() == [11, 22]

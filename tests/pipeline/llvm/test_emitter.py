"""Kernels that become machine code in other threads, each in an object file."""

import gc
import sys
import threading

import numpy as np
import pytest
from models import Model
from reference import assert_matches, assert_same, litert, random
from samples import run_python

import tosajit
from tosajit.compiler import building, library
from tosajit.llvm import codegen
from tosajit.passes.kernels_to_vector import addresses


def chain(layers=10):
    """Each layer has a size, and so a kernel, of its own. The first fails on an index beyond 3."""
    m = Model()
    y = m.add("GATHER", m.input((4, 40)), m.input((64,), "int32"), shape=(64, 40))
    for size in range(40, 40 + layers):
        y = m.add("FULLY_CONNECTED", y, random((size + 1, size), seed=size) / 4, None, shape=(64, size + 1))
    return m.build(y)


INPUTS = random((4, 40)), np.arange(64, dtype=np.int32) % 4


@pytest.mark.parametrize("layers", [0, 10])
@pytest.mark.parametrize("threads", [1, 2])
def test_values_of_few_and_of_many_kernels(layers, threads):
    assert_matches(chain(layers), *INPUTS, threads=threads)


def test_files_are_the_same_each_time_and_give_what_the_dumped_code_gives(tmp_path):
    first, second = (tosajit.compile(chain(), cache=False) for _ in range(2))
    whole = tosajit.compile(chain(), cache=False, dump_dir=tmp_path)
    assert first._program.objects == second._program.objects
    assert (len(first._program.objects), len(whole._program.objects)) == (12, 1)
    np.testing.assert_array_equal(first(*INPUTS)[0], whole(*INPUTS)[0])


@pytest.mark.parametrize("threads", [1, 2])
def test_an_entry_point_that_is_not_optimized(threads, monkeypatch):
    monkeypatch.setattr(building, "_LONG_STEP", 1 << 40)
    optimized = tosajit.compile(chain(3), cache=False, threads=threads)
    monkeypatch.setattr(building, "_LONG_STEP", 0)
    monkeypatch.setattr(building, "_LONG_RUN", 0)
    quick = tosajit.compile(chain(3), cache=False, threads=threads)
    assert quick._program.objects[0] != optimized._program.objects[0]
    assert quick._program.objects[1:] == optimized._program.objects[1:]
    np.testing.assert_array_equal(quick(*INPUTS)[0], optimized(*INPUTS)[0])


def test_a_fault_in_another_file_names_its_node():
    with pytest.raises(tosajit.Error, match=r"node 0 \(Gather:0\): an index is out of range"):
        tosajit.compile(chain())(INPUTS[0], INPUTS[1] + 1)


def process_state():
    return gc.isenabled(), sys.getswitchinterval(), threading.enumerate()


@pytest.mark.parametrize("where", [(library, "translate"), (codegen, "emit_object")])
def test_the_process_is_left_as_it_was_even_by_an_interruption(where, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = process_state()
    tosajit.compile(chain(), cache=False)
    assert process_state() == before
    monkeypatch.setattr(*where, interrupt)
    with pytest.raises(KeyboardInterrupt):
        tosajit.compile(chain(), cache=False)
    assert process_state() == before


def test_a_first_compilation_leaves_the_settings_of_python_alone(tmp_path):
    (tmp_path / "model").write_bytes(chain(2))
    code = """if True:
        import gc, sys
        gc.disable = gc.freeze = sys.setswitchinterval = None
        import tosajit
        print(len(tosajit.compile(sys.argv[1], cache=False).inputs))"""
    assert run_python(code, tmp_path / "model") == "2"


def test_offsets_too_large_to_state_in_an_op(monkeypatch):
    monkeypatch.setattr(addresses, "_LARGEST_STATED", 64)
    assert_same(tosajit.compile(chain(3), cache=False)(*INPUTS), litert(chain(3))(*INPUTS))


def test_compiling_while_the_interpreter_shuts_down(tmp_path):
    (tmp_path / "model").write_bytes(chain())
    np.savez(tmp_path / "inputs.npz", *INPUTS)
    code = """if True:
        import atexit, concurrent.futures.thread, sys, numpy as np, tosajit
        inputs = list(np.load(sys.argv[1] + "/inputs.npz").values())
        run = lambda: np.save(sys.argv[1] + "/y.npy", tosajit.compile(sys.argv[1] + "/model", cache=False)(*inputs)[0])
        atexit.register(run)"""
    run_python(code, tmp_path)
    assert_same([np.load(tmp_path / "y.npy")], litert(chain())(*INPUTS))


def test_a_child_forked_during_code_generation_can_compile(tmp_path):
    (tmp_path / "model").write_bytes(chain())
    code = """if True:
        import os, signal, sys, threading, tosajit
        from tosajit.compiler import library
        busy, convert = threading.Event(), library.translate
        library.translate = lambda module: busy.set() or convert(module)
        threading.Thread(target=lambda: tosajit.compile(sys.argv[1], cache=False)).start()
        busy.wait()
        if not os.fork():
            signal.alarm(60)
            os._exit(len(tosajit.compile(sys.argv[1], cache=False).inputs))
        print(os.waitstatus_to_exitcode(os.wait()[1]))"""
    assert run_python(code, tmp_path / "model") == "2"


def test_a_unit_that_a_traceback_kept_is_collected_safely():
    code = """if True:
        import gc
        from tosajit.host import cpus
        from tosajit.llvm import codegen, settings as llvm_settings
        with llvm_settings.generating(cpus.host()):
            for _ in range(20):
                cycle = [codegen.Unit("define void @f() { ret void }", cpus.host())]
                cycle.append(cycle)
        del cycle
        print(gc.collect() > 0)"""
    assert run_python(code) == "True"

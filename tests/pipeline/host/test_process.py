"""Living in the user's process: a full address space, forks, signals, its end, and a container's limits."""

import os
import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest
from models import Model
from reference import litert, random
from samples import DIGITS, counter, dense, run_python, start_python

import tosajit
from tosajit.host import system

linux = pytest.mark.skipif(platform.system() != "Linux", reason="it reads Linux's files")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model").write_bytes(dense())
    return tmp_path / "model"


def assert_ends_quietly(code, *arguments, printed=""):
    process = start_python(code, *arguments, stderr=subprocess.PIPE)
    assert (*process.communicate(timeout=120), process.returncode) == (printed, "", 0)


@linux
@pytest.mark.parametrize("threads", [1, 2])
def test_loading_where_free_pages_are_gigabytes_apart(threads):
    code = """if True:
        import mmap, sys, numpy as np, tosajit
        load = lambda: tosajit.compile(sys.argv[1], threads=int(sys.argv[2]))
        load()
        kept, x = [], np.arange(64, dtype=np.int8).reshape(1, 8, 8, 1)
        fill = lambda pages: kept.extend(mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) for _ in range(pages))
        for pages in (1, 2, 3, 4):
            fill(2000)
            holes = []
            for _ in range(50):
                holes.append(mmap.mmap(-1, pages * mmap.PAGESIZE))
                kept.append(mmap.mmap(-1, 5 << 30, mmap.MAP_PRIVATE, prot=0))
                fill(512)  # what aligning it left free
            holes.clear()
            kept.append(load())
        print(*{str(model(x)[0]) for model in kept if callable(model)})"""
    (expected,) = litert(DIGITS.read_bytes())(np.arange(64, dtype=np.int8).reshape(1, 8, 8, 1))
    assert run_python(code, DIGITS, threads) == str(expected)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AArch64's linker makes stubs that need no table")
@pytest.mark.parametrize("options", [{"threads": 2}, {"opt_level": 0}])
@pytest.mark.parametrize("long_step", [-1, 1], ids=["quick entry", "optimized entry"])
def test_no_call_out_of_a_file_has_a_32_bit_offset(options, long_step, tmp_path, monkeypatch):
    monkeypatch.setattr("tosajit.compiler.building._LONG_STEP", long_step)
    m = Model()
    y = m.add("SIN", m.add("POW", m.input((64,)), m.input((64,)), shape=(64,)), shape=(64,))
    relocations = []
    for content in tosajit.compile(m.build(y), cache=False, **options)._program.objects:
        (tmp_path / "o").write_bytes(content)
        listed = subprocess.check_output(["readelf", "-rW", tmp_path / "o"], text=True).splitlines()
        relocations += [line.split()[2:5:2] for line in listed if "R_X86_64" in line]
        outside = subprocess.check_output(["nm", "-uj", tmp_path / "o"], text=True).split()
        assert all("GOTPCREL" in kind for kind, symbol in relocations if symbol in outside)
    assert any(symbol.startswith("sin") for _, symbol in relocations)


@pytest.mark.parametrize("backend", ["jit", "litert"])
def test_a_fork_while_other_threads_call_models_with_state(backend, tmp_path):
    (tmp_path / "model").write_bytes(counter())
    code = """if True:
        import os, signal, sys, threading, numpy as np, tosajit
        models, x = [tosajit.compile(sys.argv[1], backends=[sys.argv[2]]) for _ in range(2)], np.float32([1, 1])
        def call(model):
            while True:
                model(x)
        for model in models:
            model(x)
            threading.Thread(target=call, args=[model], daemon=True).start()
        for _ in range(20 if sys.argv[2] == "jit" else 2):
            if not os.fork():
                signal.alarm(30)
                models[0].reset()
                os._exit(int(models[0](x)[0][0]))
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 11
        os._exit(0)"""
    run_python(code, tmp_path / "model", backend)


@pytest.mark.parametrize("cache", ["", "cached"])
def test_a_fork_while_another_thread_loads_or_compiles(cache, path):
    tosajit.compile(path)
    code = """if True:
        import os, signal, sys, threading, tosajit
        load = lambda: tosajit.compile(sys.argv[1], cache=bool(sys.argv[2]))
        threading.Thread(target=lambda: [load() for _ in iter(int, 1)], daemon=True).start()
        for _ in range(20 if sys.argv[2] else 3):
            if not os.fork():
                signal.alarm(30)
                os._exit(len(load().inputs))
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 1"""
    run_python(code, path, cache)


def test_a_fork_while_locks_are_taken_in_either_order():
    code = """if True:
        import os, threading, time
        from tosajit.host.locks import new_lock
        for order in (1, -1):
            (outer, inner), inside = [new_lock(), new_lock()][::order], threading.Event()
            def work():
                with outer:
                    inside.set(), time.sleep(0.1)
                    with inner, new_lock():
                        pass
            threading.Thread(target=work).start()
            inside.wait()
            if not os.fork():
                os._exit(outer.acquire(blocking=False) + inner.acquire(blocking=False))
            print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)"""
    assert run_python(code).split() == ["2", "2"]


@pytest.mark.parametrize("module", ["mlir", "tosajit.llvm.emitter", "mlir.dialects.llvm"])
def test_a_daemon_thread_that_compiles_at_exit(module):
    code = """if True:
        import sys, threading, time, tosajit
        work = lambda: [tosajit.compile(sys.argv[1], cache=False) for _ in iter(int, 1)]
        threading.Thread(target=work, daemon=True).start()
        while sys.argv[2] not in sys.modules:
            time.sleep(0.001)"""
    assert_ends_quietly(code, DIGITS, module)


def test_ctrl_c_in_the_first_import_of_mlir(path):
    """The signal comes as the extension module makes its first enumeration, which runs Python's code."""
    code = """if True:
        import enum, signal, sys, threading, tosajit
        signal.signal(signal.SIGINT, signal.default_int_handler)
        make = enum.EnumType.__call__
        def interrupting(*arguments, **named):
            if "mlir._mlir_libs" in sys.modules:
                enum.EnumType.__call__ = make
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return make(*arguments, **named)
        enum.EnumType.__call__ = interrupting
        try:
            tosajit.compile(sys.argv[1], cache=False)
        except KeyboardInterrupt:
            print(len(tosajit.compile(sys.argv[1], cache=False).inputs))"""
    assert_ends_quietly(code, path, printed="1\n")


def test_a_first_compilation_after_the_main_thread_has_returned(path):
    code = """if True:
        import sys, threading, numpy as np, tosajit
        def work():
            threading.main_thread().join()
            print(tosajit.compile(sys.argv[1], cache=False)(np.ones((1, 8), np.int8))[0])
        threading.Thread(target=work).start()"""
    assert_ends_quietly(code, path, printed=f"{litert(dense())(np.ones((1, 8), np.int8))[0]}\n")


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/app", {"pod/cpu.max": "300000 100000", "pod/app/cpu.max": "800000 100000"}, 3),
        ("4:cpu,cpuacct:/docker/1f\n0::/", {"cpu/cpu.cfs_quota_us": "5000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("4:cpu:/a", {"cpu/a/cpu.cfs_quota_us": "200000", "cpu/a/cpu.cfs_period_us": "50000"}, 4),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ("3:cpuset:/", {}, 64),
    ],
)
def test_cores_follow_the_containers_quota(membership, files, cores, tmp_path, monkeypatch):
    for name, text in (files | {"own": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(system, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(system, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert system.cores() == cores


@linux
@pytest.mark.parametrize("cached", [False, True])
def test_a_perf_map_on_request(cached, tmp_path, monkeypatch):
    (tmp_path / "model").write_bytes(dense(seed=40 + cached))
    if cached:
        tosajit.compile(tmp_path / "model")
        assert not Path(f"/tmp/perf-{os.getpid()}.map").exists()
    monkeypatch.setenv("TOSAJIT_PERF_MAP", "1")
    code = """if True:
        import os, sys, tosajit
        model = tosajit.compile(sys.argv[1])
        (step,) = model._program.steps
        if not (child := os.fork()):
            os._exit(0)
        os.wait()
        print(os.getpid(), child, 'mlir' in sys.modules, step.name, step.kernel, model._code.address(step.kernel))"""
    parent, child, compiled, layers, kernel, address = run_python(code, tmp_path / "model").split()
    assert compiled == str(not cached) and layers.startswith("FullyConnected:0")
    for pid in (parent, child):
        lines = (file := Path(f"/tmp/perf-{pid}.map")).read_text().splitlines()
        file.unlink()
        found = {name: (int(start, 16), int(size, 16)) for start, size, name in (x.split(" ", 2) for x in lines)}
        assert found.keys() == {"tosajit_run", layers, f"{kernel} {layers}"}
        assert found[f"{kernel} {layers}"][0] == int(address) and all(start and size for start, size in found.values())


def unwound_and_defined(file):
    """How many functions have a table of their frames, and how many there are."""
    listed = subprocess.check_output(["readelf", "-sW", "--debug-dump=frames", file], text=True)
    return listed.count(" FDE "), listed.count(" FUNC ")


@linux
def test_loaded_code_has_unwind_tables(tmp_path):
    model = tosajit.compile(DIGITS, threads=2)
    assert model(random((1, 8, 8, 1), "int8"))[0].shape == (1, 10)
    for content in model._program.objects:
        (tmp_path / "o").write_bytes(content)
        unwound, defined = unwound_and_defined(tmp_path / "o")
        assert unwound == defined > 0


@linux
@pytest.mark.parametrize("cpu", ["x86-64-v3", "cortex-a76", "cortex-a9"])
def test_built_code_has_unwind_tables_that_need_no_library(cpu, tmp_path):
    code, _ = tosajit.build(dense(), tmp_path, name="m", cpu=cpu)
    unwound, defined = unwound_and_defined(code)
    assert unwound == defined > 0 and b"__aeabi_unwind" not in code.read_bytes()

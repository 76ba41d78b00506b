"""`build --shared` and `--threads`, and the figures that `build` gives."""

import pickle
import re
import shutil

import bare_metal
import emulated
import pytest
from programs import mixed, mixed_inputs, need_machine, need_tools, run
from reference import assert_same, litert, random
from samples import DIGITS, dense

import tosajit


@pytest.mark.parametrize(
    ("machine", "shared"), [("cortex-a76", True), ("cortex-a9", True), ("musl", True), ("x86-64-v2", False)]
)
def test_threads_give_the_reference_results(machine, shared):
    need_machine(machine)
    program = emulated.Program(mixed(), machine, shared=shared, threads=3)
    for _ in range(3):
        assert_same(program(*mixed_inputs()), litert(mixed())(*mixed_inputs()))


@pytest.mark.parametrize(
    ("machine", "cpu", "verdicts"),
    [
        ("x86-64-v2", "znver3", {"Nehalem": "avx", "Haswell,-xsave": "avx", "Haswell,-fma": "fma", "Haswell": None}),
        ("x86-64-v2", "icelake-server", {"Haswell": "avx512f"}),
        ("cortex-a53", "neoverse-n2", {"cortex-a53": "dotprod", "cortex-a76": "i8mm", "max": None}),
        ("cortex-a9", "cortex-a7", {"cortex-a9": "hwdiv-arm", "cortex-a7": None}),
    ],
)
def test_a_library_names_the_feature_that_a_cpu_lacks(machine, cpu, verdicts, tmp_path):
    need_machine(machine)
    library, _ = tosajit.build(mixed(), tmp_path, name="net", cpu=cpu, shared=True, threads=2)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "net.h"
        static _Alignas(64) char arena[NET_ARENA_BYTES], pool[NET_POOL_BYTES], data[6][1 << 16];
        int main(void) {
          const void *inputs[] = {data[0], data[1]};
          void *outputs[] = {data[2], data[3], data[4], data[5]};
          net_init(arena), net_start(pool, 99);
          int shared = net_run_on(pool, arena, inputs, outputs), alone = net_run(arena, inputs, outputs);
          net_stop(pool);
          printf("%s %d %d", net_lacks() ? net_lacks() : "None", shared == NET_UNFIT_CPU, alone == NET_UNFIT_CPU);
        }""")
    *emulator, _, program = emulated.link(machine, tmp_path, tmp_path / "main.c", library)
    for found, feature in verdicts.items():
        assert run([*emulator, found, program]).decode() == f"{feature} {bool(feature):d} {bool(feature):d}"


def test_binutils_serve_where_there_is_no_lld(tmp_path, monkeypatch):
    need_machine("cortex-a53")
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: None if "lld" in name else which(name))
    program = emulated.Program(mixed(), "cortex-a53", shared=True, threads=2)
    assert_same(program(*mixed_inputs()), litert(mixed())(*mixed_inputs()))


def test_without_a_linker_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(tosajit.Error, match=r"needs a linker, .* `apt install lld`"):
        tosajit.build(dense(), tmp_path, name="net", shared=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cpu": "cortex-m4", "python": True}, "with an operating system for a shared library, found thumbv7em"),
        ({"cpu": "cortex-m4", "threads": 2}, "with an operating system for threads"),
        ({"target": "armeabi-v7a", "shared": True, "threads": 2}, "calls __aeabi_uldivmod, .*: build an object"),
    ],
)
def test_what_would_not_load_is_refused(options, message, tmp_path):
    need_tools("ld.lld")
    with pytest.raises(tosajit.Error, match=message):
        tosajit.build(dense(), tmp_path, name="net", **options)
    assert not list(tmp_path.iterdir())


def test_ir_at_stage_kernels_keeps_its_target(tmp_path):
    need_tools("ld.lld")
    for_a_mac, for_a_board = (tosajit.lower(dense(), "kernels", cpu=cpu) for cpu in ("apple-m1", "cortex-m4"))
    assert tosajit.build(for_a_mac, tmp_path, name="net", shared=True)[0].name == "libnet.dylib"
    with pytest.raises(tosajit.Error, match="with an operating system"):
        tosajit.build(for_a_board, tmp_path, name="net", shared=True)


def test_the_figures_are_those_of_the_files(command, folder):
    need_tools("arm-none-eabi-size")
    code, header = built = pickle.loads(pickle.dumps(tosajit.build(DIGITS, folder, name="model", cpu="cortex-m4")))
    assert run(["arm-none-eabi-size", code]).split()[6:9] == [b"%d" % built.flash, b"0", b"0"]
    assert f"MODEL_ARENA_BYTES {built.arena}\n" in header.read_text()
    assert built.ram == built.arena + 64 + 10
    printed = command("build model.tflite --cpu cortex-m4 --peak").out
    layers, size = built.peaks[0]
    assert 0 < size <= built.arena and re.search(rf"{re.escape(layers)} +{size:,}\n", printed)
    assert all(f" {figure:,} bytes" in printed for figure in (built.flash, built.ram, built.stack))


@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m55"])
def test_the_stack_is_what_a_run_takes(cpu, tmp_path):
    need_tools(*bare_metal.missing_tools())
    program = bare_metal.Program(dense(), cpu)
    program(random((1, 8), "int8"))
    assert tosajit.build(dense(), tmp_path, name="model", cpu=cpu).stack == pytest.approx(program.stack_bytes, abs=32)

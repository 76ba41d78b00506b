"""Objects for C programs, linked by GCC and run under QEMU on a CPU with no more than the target's features."""

import platform
from importlib import resources
from pathlib import Path

import emulated
import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from kernel_cases import CASES, narrow_dense
from models import Model
from programs import need_machine, run
from reference import assert_same, litert, random

import tosajit
from tosajit.cli import main

FOREIGN = "x86-64-v2" if platform.machine() in ("aarch64", "arm64") else "cortex-a76"


@pytest.mark.parametrize("cpu", emulated.MACHINES)
@pytest.mark.parametrize("format", ["float32", "int8"])
def test_kernels_match_the_reference(cpu, format):
    need_machine(cpu)
    products = ("first_layer", "winograd", "residual", "depthwise", "one_row", "matmul")
    rows = ("top_k", "cumsum_rows", "softmax", "inverse_root", "arg_max_short_rows", "mean_long_columns")
    for case in (*products, *rows, "activation", "resize"):
        content = CASES[case](format, 37)
        program = emulated.Program(content, cpu)
        inputs = [random(shape, dtype, i) for i, (dtype, shape) in enumerate(program.inputs)]
        assert_same(program(*inputs), litert(content)(*inputs))


@pytest.mark.parametrize("cpu", emulated.MACHINES)
def test_narrow_weights_match_litert(cpu):
    need_machine(cpu)
    for bits, rows, block in ((2, 1, None), (4, 1, 32), (4, 27, 64), (8, 3, None)):
        content, x = narrow_dense(bits, rows, 131, 128, block), random((rows, 128))
        resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if block else OpResolverType.BUILTIN_REF
        assert_same(emulated.Program(content, cpu)(x), litert(content, resolver)(x))


def counter():
    """Adds its input to a variable, and gathers from the sum."""
    m = Model()
    start = m.subgraph()

    def handle(graph):
        return graph.add("VAR_HANDLE", dtype="resource", shared_name="total")

    start.add("ASSIGN_VARIABLE", handle(start), np.array([10, 20], np.float32), outputs=[])
    m.add("CALL_ONCE", outputs=[], init_subgraph_index=start.returns())
    x, index, variable = m.input((2,)), m.input((1,), "int32"), handle(m)
    total = m.add("ADD", m.add("READ_VARIABLE", variable, dtype="float32", shape=(2,)), x)
    m.add("ASSIGN_VARIABLE", variable, total, outputs=[])
    return m.build(m.add("GATHER", total, index))


def test_two_models_link_into_one_program_with_state_and_status(tmp_path):
    need_machine(FOREIGN)
    m = Model()
    objects = [
        tosajit.build(counter(), tmp_path, name="count", cpu=FOREIGN)[0],
        tosajit.build(m.build(m.add("EXP", m.input((1,)))), tmp_path, name="grow", cpu=FOREIGN)[0],
    ]
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "count.h"
        #include "grow.h"
        static _Alignas(64) char first[COUNT_ARENA_BYTES], second[GROW_ARENA_BYTES];
        static void step(int index) {
          float x[2] = {1, 2}, y = 0;
          int status = count_run(first, (const void *[]){x, &index}, (void *[]){&y});
          status ? printf("failed ") : printf("%g ", y);
        }
        int main(void) {
          count_init(first), step(0), step(1), step(2), step(1), count_init(first), step(1);
          float x = 1, y;
          grow_init(second), grow_run(second, (const void *[]){&x}, (void *[]){&y});
          printf("%.4f", y);
        }""")
    assert run(emulated.link(FOREIGN, tmp_path, tmp_path / "main.c", *objects)) == b"11 24 failed 26 22 2.7183"


@pytest.mark.parametrize("cpu", emulated.MACHINES)
def test_an_object_exports_two_functions_and_needs_no_heap(cpu, tmp_path):
    need_machine(cpu)
    code, _ = tosajit.build(
        resources.files("tosajit").joinpath("digits.tflite").read_bytes(), tmp_path, name="m", cpu=cpu
    )
    symbols = [line.split()[-2:] for line in run(["nm", "--extern-only", code]).decode().splitlines()]
    assert {name for kind, name in symbols if kind != "U"} == {"m_init", "m_run"}
    assert {name for kind, name in symbols if kind == "U"} <= {"memcpy", "memset", "floorf", "rintf"}


def test_the_c_example_classifies_like_the_jit(tmp_path):
    need_machine(FOREIGN)
    digits = str(resources.files("tosajit").joinpath("digits.tflite"))
    with pytest.raises(SystemExit, match="0"):
        main(["build", digits, "--cpu", FOREIGN, "--name", "model", "-o", str(tmp_path)])
    model = tosajit.compile(digits)
    pictures = [random(model.inputs[0].shape, model.inputs[0].dtype, seed) for seed in range(8)]
    source = Path(emulated.__file__).parent / "examples/c/main.c"
    printed = run(emulated.link(FOREIGN, tmp_path, source, tmp_path / "model.o"), b"".join(map(bytes, pictures)))
    assert list(map(int, printed.split())) == [model(x)[0].argmax() for x in pictures]


def test_names_stay_text_in_the_header(tmp_path):
    need_machine(FOREIGN)
    name, m = '<b>"é"</b> */ ??/ \\\n#error 7', Model()
    tosajit.build(m.build(m.add("ABS", m.input((1,), name=name))), tmp_path, name="model", cpu=FOREIGN)
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "model.h"\nint main(void) { puts(MODEL_INPUT_0_NAME); }'
    )
    assert run(emulated.link(FOREIGN, tmp_path, tmp_path / "main.c")).decode() == f"{name}\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "mips"}, "such as x86_64-linux-gnu, .*aarch64-linux-android, .*; found 'mips'"),
        ({"target": "aarch64-unknown-linux-gnu", "cpu": "znver3"}, "for aarch64-linux-gnu, one of .*cortex-a76"),
        ({"cpu": "z80"}, "one of x86-64-v2, .*neoverse-n2.*found 'z80'"),
        ({"name": "my-model"}, "expected a C identifier"),
    ],
)
def test_a_wrong_name_lists_the_valid_ones(options, message, tmp_path):
    with pytest.raises(tosajit.Error, match=message):
        tosajit.build(CASES["add"]("float32", 1), tmp_path, **{"name": "m"} | options)
    assert not list(tmp_path.iterdir())


def test_code_for_another_cpu_is_not_run(monkeypatch):
    with pytest.raises(tosajit.Error, match="for code that runs here"):
        tosajit.compile(CASES["add"]("float32", 1), target=FOREIGN)
    monkeypatch.setattr(
        tosajit.host.cpus, "host", lambda: tosajit.dialects.target.Target.of("aarch64-linux-gnu", "", ("neon",))
    )
    with pytest.raises(tosajit.Error, match="cannot run on this CPU, which lacks dotprod"):
        tosajit.compile(CASES["add"]("float32", 1), target="cortex-a76")

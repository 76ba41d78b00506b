"""Code for Cortex-M, linked with no operating system and run under QEMU."""

import os
import re
import subprocess
import sysconfig

import bare_metal
import pytest
from kernel_cases import CASES, narrow_dense
from models import Model
from programs import need_tools
from reference import assert_same, litert, random
from samples import DIGITS, ROOT

import tosajit


@pytest.fixture(autouse=True)
def tools():
    need_tools(*bare_metal.missing_tools())


def checked(content, cpu, **options):
    program = bare_metal.Program(content, cpu, **options)
    inputs = [random(shape, dtype, i) for i, (dtype, shape) in enumerate(program.inputs)]
    assert_same(program(*inputs), litert(content)(*inputs))
    return program


@pytest.mark.parametrize("cpu", bare_metal.BOARDS)
def test_a_network_needs_no_globals_and_little_stack(cpu):
    program = checked(DIGITS.read_bytes(), cpu)
    symbols = subprocess.check_output(["arm-none-eabi-nm", program.code], text=True)
    assert not re.findall(r" [bBdDC] .*", symbols)
    assert all(name.startswith(("__aeabi_", "mem")) for name in re.findall(r" U (.*)", symbols))
    assert 0 < program.stack_bytes < 1024


@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m55"])
@pytest.mark.parametrize(
    ("case", "format"),
    [
        ("residual", "int8"),
        ("depthwise_strided", "uint8"),
        ("first_layer", "int16"),
        ("many_rows", "float16"),
        ("matmul", "int8"),
        ("mean_short_rows", "int8"),
        ("softmax", "float32"),
    ],
)
def test_kernels(cpu, case, format):
    checked(CASES[case](format, 19), cpu)


@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m55"])
def test_weights_keep_their_width(cpu):
    weights = 256 * 259
    for content, size in ((narrow_dense(4, 1, 256, 256), weights // 2), (CASES["one_row"]("uint8", 256), weights)):
        assert size < checked(content, cpu).code.stat().st_size < size + 16384


def test_helium_converts_beside_a_power_of_two():
    m = Model()
    shares = m.add("SOFTMAX", m.input((1, 12), "int8", (0.1, 3)), beta=1.0, q=(1 / 256, -128))
    checked(m.build(m.add("DEQUANTIZE", shares, dtype="float32")), "cortex-m55")


@pytest.mark.parametrize("family", ["thumbv7em", "thumbv8.1m.main"])
def test_the_soft_float_abi_runs_with_the_fpu_off(family):
    cpu = "cortex-m4" if family == "thumbv7em" else "cortex-m55"
    checked(CASES["residual"]("float16", 5), cpu, target=f"{family}-none-eabi")


@pytest.mark.parametrize(("cpu", "dot"), [("cortex-m33", "smlad"), ("cortex-m85", "vmlava.s8"), ("cortex-m23", "muls")])
def test_each_family_uses_its_dot(cpu, dot):
    assert f"\t{dot}\t" in tosajit.lower(CASES["one_row"]("int8", 32), "asm", cpu=cpu)


def test_the_example():
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    printed = subprocess.check_output([ROOT / "scripts" / "demo_cortex_m"], text=True, env=os.environ | {"PATH": path})
    assert printed.endswith("The model reads a 7.\n")

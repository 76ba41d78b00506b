"""Dense layers and tables whose weights stay narrow, in one layout for any number of rows."""

import re

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType
from guards import run_guarded
from kernel_cases import narrow_dense, tiled_like
from models import Model
from reference import assert_same, litert, random

import tosajit

CPUS = ("x86-64-v2", "haswell", "x86-64-v4", "icelake-server", "cortex-a53", "cortex-a76", "neoverse-n2", "cortex-a9")


def check(content, resolver=OpResolverType.BUILTIN_REF, x=None, **options):
    model = tosajit.compile(content, cache=False, **options)
    x = random(model.inputs[0].shape, model.inputs[0].dtype) if x is None else x
    for at_end in (True, False):
        assert_same(run_guarded(model, [x], at_end), litert(content, resolver)(x))


@pytest.mark.parametrize("cpu", CPUS)
def test_each_width_on_few_and_many_rows(cpu):
    for bits, rows, units, depth in ((2, 1, 131, 144), (4, 27, 128, 160), (8, 3, 131, 130), (8, 26, 128, 128)):
        check(narrow_dense(bits, rows, units, depth), target=tiled_like(cpu))


@pytest.mark.parametrize("cpu", CPUS)
def test_blocks(cpu):
    for rows, units, depth, block in ((1, 70, 128, 64), (27, 32, 96, 32), (3, 5, 80, 40)):
        content = narrow_dense(4, rows, units, depth, block)
        check(content, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, target=tiled_like(cpu))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("cpu", ["haswell", "icelake-server", "neoverse-n2"])
def test_integer_layers(dtype, cpu):
    check(narrow_dense(4, 5, 128, 128, dtype=dtype), target=tiled_like(cpu))


def test_sums_of_16_bits_hold_the_extremes():
    m = Model()
    weights = m.constant(np.resize([[-8], [7]], (128, 1)).repeat(128, 1), "int4", (1.0, 0))
    content = m.build(m.add("FULLY_CONNECTED", m.input((2, 128)), weights, None))
    check(content, x=np.float32([[1], [-1]]).repeat(128, 1), target=tiled_like("haswell"))


def test_floats_that_are_small_integers():
    m = Model()
    weights = (random((130, 131), "int8") >> 6).astype(np.float32)
    content = m.build(m.add("FULLY_CONNECTED", m.input((3, 131)), weights, random(130)))
    assert "bits = 2" in str(tosajit.lower(content, "kernels"))
    check(content)


def large_weights(content, **options):
    """The text of each large buffer."""
    return re.findall(r'kernel\.weights.*dense<"0x(\w{16000,})', str(tosajit.lower(content, "kernels", **options)))


@pytest.mark.parametrize("cpu", ["haswell", "icelake-server", "cortex-a53", "neoverse-n2"])
@pytest.mark.parametrize(("bits", "block"), [(2, None), (4, None), (4, 32), (8, None)])
def test_one_narrow_layout_for_any_rows(cpu, bits, block):
    (one,), (many,) = (large_weights(narrow_dense(bits, rows, 192, 256, block), cpu=cpu) for rows in (1, 64))
    assert one == many
    assert len(one) == 2 * 192 * 256 * bits // 8


@pytest.mark.parametrize("cpu", ["haswell", "cortex-a53", "neoverse-n2"])
@pytest.mark.parametrize(("bits", "rows"), [(2, 259), (4, 259), (8, 4099)])
def test_a_table_shares_the_output_layers_weights(cpu, bits, rows):
    m = Model()
    table = m.constant((random((rows, 256), "int8") >> 8 - bits).clip(-127), f"int{bits}", (0.5, 0))
    x = m.add("EMBEDDING_LOOKUP", m.input((4,), "int32"), table, dtype="float32")
    content = m.build(x, m.add("FULLY_CONNECTED", x, table, None))
    assert sum(len(text) >= 2 * rows * 256 * bits // 8 for text in large_weights(content, cpu=cpu)) == 1
    check(content, x=np.int32([0, rows - 1, rows - 4, 17]), target=tiled_like(cpu))
    with pytest.raises(tosajit.Error, match="EmbeddingLookup:0"):
        check(content, x=np.int32([0, rows, 0, 0]), target=tiled_like(cpu))


def test_threads_and_saved_kernels_give_the_same_bits():
    content, x = narrow_dense(4, 9, 1000, 256, 32), random((9, 256))
    want = tosajit.compile(content)(x)
    np.testing.assert_array_equal(tosajit.compile(content, threads=2)(x), want)
    np.testing.assert_array_equal(tosajit.compile(tosajit.lower(content, "kernels"))(x), want)


@pytest.mark.parametrize(
    ("cpu", "instruction"),
    [("haswell", "vpmaddubsw"), ("znver5", "vpdpbusd"), ("cortex-a76", "sdot"), ("neoverse-n2", "smmla")],
)
def test_each_cpu_gets_its_own_instructions(cpu, instruction):
    assert re.search(rf"\s{instruction}\s", tosajit.lower(narrow_dense(4, 1, 64, 64, 32), "asm", cpu=cpu))

"""Every target's tiling and packing, run on this machine through the portable expansions."""

import re
from dataclasses import replace

import pytest
from kernel_cases import CASES, WEIGHTED, tiled_like
from reference import assert_matches

import tosajit
from tosajit.host.cpus import host, resolve_target, runnable

CPUS = ("x86-64-v2", "haswell", "x86-64-v4", "icelake-server", "cortex-a53", "cortex-a76", "neoverse-n2", "cortex-a9")


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("format", ["float32", "int8_per_channel"])
def test_weighted_kernels(cpu, format):
    for i, case in enumerate(WEIGHTED):
        size = (5, 19, 34, 67)[(i + CPUS.index(cpu)) % 4]
        assert_matches(
            CASES[case]("int8" if "int8" in format and case == "matmul" else format, size), target=tiled_like(cpu)
        )


@pytest.mark.parametrize("cpu", ["x86-64-v4", "cortex-a76"])
@pytest.mark.parametrize("format", ["uint8", "int16"])
def test_operands_wider_than_a_byte(cpu, format):
    for case in ("pointwise", "winograd", "depthwise", "first_layer"):
        assert_matches(CASES[case](format, 21), target=tiled_like(cpu))


@pytest.mark.parametrize("cpu", ["alderlake", "icelake-server", "cortex-a76", "neoverse-n2"])
def test_uint8_weights_take_bytes_where_a_window_is_long_enough_to_sum(cpu):
    for size, summed in ((14, False), (15, True), (16, True), (63, True), (330, True)):
        model = CASES["pointwise"]("uint8", size)
        assert bool(re.search(r"window_factor = -?[1-9]", str(tosajit.lower(model, "kernels", cpu=cpu)))) == summed
        assert_matches(model, target=tiled_like(cpu))
    for case in ("winograd", "one_row", "many_rows"):
        assert_matches(CASES[case]("uint8", 37), target=tiled_like(cpu), threads=2)


@pytest.mark.parametrize(("cpu", "widened"), [("haswell", True), ("x86-64-v4", True), ("znver3", False)])
def test_float16_panels_are_widened_once_where_converting_competes_with_multiplying(cpu, widened):
    for model in (CASES["pointwise"]("float16", 203), CASES["valid"]("float16", 2101)):
        assert ("widens_panel = true" in str(tosajit.lower(model, "kernels", cpu=cpu))) == widened
        assert_matches(model, target=tiled_like(cpu))


def test_byte_tables_with_and_without_vbmi():
    here = host()
    without = tuple(name for name in here.features if name != "avx512vbmi")
    for target in (here, replace(here, features=without, lacks=(*here.lacks, "avx512vbmi"))):
        for size in (1, 3, 83):
            assert_matches(CASES["activation"]("int8", size), target=target)


def test_a_host_without_vbmi_still_runs_code_for_a_cpu_with_it(monkeypatch):
    older = replace(resolve_target("cascadelake"), lacks=("avx512vbmi",))
    monkeypatch.setattr(tosajit.host.cpus, "host", lambda: older)
    target = runnable(resolve_target("icelake-server"))
    assert not re.search(r"vperm[it]2b", tosajit.lower(CASES["activation"]("int8", 127), "asm", target=target))


@pytest.mark.parametrize("cpu", ["x86-64-v2", "x86-64-v4"])
@pytest.mark.parametrize("format", ["float32", "int8"])
def test_other_kernels(cpu, format):
    for case in CASES.keys() - WEIGHTED:
        assert_matches(CASES[case](format, 83), target=tiled_like(cpu))


@pytest.mark.parametrize(
    ("cpu", "case", "format", "instruction"),
    [
        ("x86-64-v2", "pointwise", "int8", r"pmaddwd\s.*xmm"),
        ("x86-64-v2", "activation", "int8", r"pshufb"),
        ("haswell", "pointwise", "float32", r"vfmadd\w+ps\s.*ymm"),
        ("alderlake", "pointwise", "int8", r"vpdpbusd\s.*ymm"),
        ("x86-64-v4", "pointwise", "float32", r"vfmadd\w+ps\s.*zmm"),
        ("x86-64-v4", "pointwise", "int8", r"vpmaddwd\s.*zmm"),
        ("x86-64-v4", "activation", "int8", r"vpshufb\s.*zmm"),
        ("icelake-server", "pointwise", "int8", r"vpdpbusd\s.*zmm"),
        ("icelake-server", "depthwise", "int8", r"vpdpbusd\s.*zmm"),
        ("icelake-server", "pointwise", "uint8", r"vpdpbusd\s.*zmm"),
        ("icelake-server", "pointwise", "int16", r"vpdpwssd\s.*zmm"),
        ("icelake-server", "depthwise", "int8", r"vperm[it]?2?b\s.*zmm"),
        ("cortex-a76", "pointwise", "uint8", r"sdot\s"),
        ("icelake-server", "activation", "int8", r"vperm[it]2b\s.*zmm"),
        ("znver5", "pointwise", "int8", r"vpdpbusd\s.*zmm"),
        ("cortex-a53", "pointwise", "float32", r"fmla\s.*\.s\["),
        ("cortex-a53", "pointwise", "int8", r"smlal2\s"),
        ("cortex-a53", "pointwise", "int8", r"sqrdmulh\s"),
        ("cortex-a76", "depthwise", "int8", r"sdot\s"),
        ("neoverse-n2", "pointwise", "int8", r"smmla\s"),
        ("cortex-a9", "pointwise", "int8", r"vmlal\.s16"),
    ],
)
def test_each_cpu_gets_its_own_instructions(cpu, case, format, instruction):
    assert re.search(instruction, tosajit.lower(CASES[case](format, 127), "asm", cpu=cpu))


@pytest.mark.parametrize("cpu", ["haswell", "icelake-server", "cortex-a53", "cortex-a76"])
@pytest.mark.parametrize("in_place", [False, True])
def test_depthwise_with_and_without_a_copy(cpu, in_place):
    schedule = {"DepthwiseConvolution2d:0": {"in_place": in_place}}
    for case, size in (("depthwise", 2), ("depthwise", 27), ("depthwise_strided", 40), ("depthwise_dilated", 13)):
        assert_matches(CASES[case]("int8_per_channel", size), target=tiled_like(cpu), schedule=schedule)

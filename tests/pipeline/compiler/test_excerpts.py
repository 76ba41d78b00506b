"""`lower --node`."""

import re

import pytest
from models import Model
from samples import DIGITS, counter

import tosajit

HOLDS = {
    "tfl": ["tfl.conv_2d", "node = 2 ", "tensor<16x3x3x8x"],
    "named": ["tfl.conv_2d", '"BoundedReLu:2"', '"ConstantBias:2"'],
    "tosa": ["tosa.conv2d", "tosa.rescale", '"ConstantFilter:2"'],
    "kernels": ["kernel.matmul", "kernel.weights", "kernel.store", "Convolution2d:2"],
    "vector": ["func.func private @matmul_i8", "scf.for", '@"Convolution2d:2'],
    "llvm": ["void @matmul_i8", "ret void", '@"Convolution2d:2'],
    "asm": ["matmul_i8", "ret", '"Convolution2d:2'],
}


@pytest.mark.parametrize("stage", HOLDS)
def test_one_node_at_each_stage(stage, command):
    text = command(f"lower model.tflite --to {stage} --node 2").out
    assert [part for part in HOLDS[stage] if part not in text] == []
    assert set(re.findall(r"(?:node = |[A-Z]\w+:)(\d)\b", text)) == {"2"}
    assert "pool" not in text.replace("pool_2d", "pool")


def test_assembly_for_another_target():
    assert "sdot" in tosajit.lower(DIGITS, "asm", node="Convolution2d:2", cpu="cortex-a76")


def test_a_fused_node_shows_the_kernel_that_holds_it():
    assert "FullyConnected:5" in tosajit.lower(DIGITS, "kernels", node=4)


def test_nodes_of_other_subgraphs():
    assert "tfl.mul" in tosajit.lower(counter(), "tfl", node=3, signature="peek")
    assert "tosa.mul" in tosajit.lower(counter(), "tosa", node="g1/Mul:3")
    assert "tfl.mul" not in tosajit.lower(counter(), "tfl", node=3)


def test_a_folded_node_says_so():
    m = Model()
    content = m.build(m.add("ADD", m.input((2,)), m.add("NEG", m.constant([1.0, 2.0]), shape=(2,)), shape=(2,)))
    m.add("ABS", m.constant([1.0]), shape=(1,))
    assert tosajit.lower(content, "tosa", node=0).count("\n") == 1
    assert "has no code at stage asm" in tosajit.lower(m.build(), "asm", node=2)


def test_refusals(command):
    assert "expected a node from 0 to 6, found '7'" in command("lower model.tflite --node 7", 1).err
    assert "expected a node index or a layer name" in command("lower model.tflite --node conv", 1).err
    assert "only be text" in command("lower model.tflite --node 1 -o m.tosa", 2).err

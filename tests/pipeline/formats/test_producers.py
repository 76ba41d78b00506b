"""IR in the manner of Arm's converter for TFLite."""

import io

import numpy as np
import pytest
from mlir import ir
from reference import assert_same, random

import tosajit
from tosajit.dialects.modules import new_context

BATCHED = rb"""
module attributes {tfl.metadata = {TFLITE_METADATA = "\18\00\B8\FF"}, tfl.schema_version = 3 : i32} {
  func.func @main(%x: tensor<?x2x3xf32> {tf_saved_model.index_path = ["picture"]})
      -> (tensor<?x4xf32> {tf_saved_model.index_path = ["sum"]})
      attributes {tf.entry_function = {inputs = "x:0", outputs = "y:0"}, tf_saved_model.exported_names = ["serve"]} {
    %none = "tfl.no_value"() {value} : () -> none
    %half = "tosa.const"() <{values = dense<[[0.5, 1.5, -2.0, 0.1]]> : tensor<1x4xf16>}> : () -> tensor<1x4xf16>
    %bias = tosa.cast %half : (tensor<1x4xf16>) -> tensor<1x4xf32>
    %start = tosa.const_shape {values = dense<[0, 0, 1]> : tensor<3xindex>} : () -> !tosa.shape<3>
    %size = tosa.const_shape {values = dense<[-1, 2, 2]> : tensor<3xindex>} : () -> !tosa.shape<3>
    %shape = tosa.const_shape {values = dense<[-1, 4]> : tensor<2xindex>} : () -> !tosa.shape<2>
    %0 = tosa.slice %x, %start, %size : (tensor<?x2x3xf32>, !tosa.shape<3>, !tosa.shape<3>) -> tensor<?x2x2xf32>
    %1 = tosa.reshape %0, %shape : (tensor<?x2x2xf32>, !tosa.shape<2>) -> tensor<?x4xf32>
    %2 = tosa.add %1, %bias : (tensor<?x4xf32>, tensor<1x4xf32>) -> tensor<?x4xf32> loc("net/add"("m.tflite":0:0))
    return %2 : tensor<?x4xf32>
  }
}"""

UNSIGNED = b"""
func.func @main(%x: tensor<2x5xui8>) -> (tensor<2x5xui8>, tensor<2xi64>) {
  %one = "tosa.const"() <{values = dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>
  %shift = "tosa.const"() <{values = dense<30> : tensor<1xi8>}> : () -> tensor<1xi8>
  %zero = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %middle = "tosa.const"() <{values = dense<-128> : tensor<1xi8>}> : () -> tensor<1xi8>
  %0 = tosa.rescale %x, %one, %shift, %zero, %middle {input_unsigned = true, output_unsigned = false,
    per_channel = false, rounding_mode = SINGLE_ROUND, scale32 = true}
    : (tensor<2x5xui8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<2x5xi8>
  %1 = tosa.argmax %0 {axis = 1 : i32} : (tensor<2x5xi8>) -> tensor<2xi64>
  %2 = tosa.reverse %x {axis = 1 : i32} : (tensor<2x5xui8>) -> tensor<2x5xui8>
  return %2, %1 : tensor<2x5xui8>, tensor<2xi64>
}"""


def as_bytecode(text):
    ir.Module.parse(text, new_context()).operation.write_bytecode(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize("encode", [bytes, as_bytecode])
@pytest.mark.parametrize(("shapes", "batch"), [(None, 1), ({"x:0": (3, 2, 3)}, 3), ({"picture": (2, 2, 3)}, 2)])
def test_an_open_batch_with_halves_and_metadata(encode, shapes, batch):
    model, x = tosajit.compile(encode(BATCHED), input_shapes=shapes), random((batch, 2, 3))
    assert_same(model(picture=x), [x[:, :, 1:].reshape(-1, 4) + np.float16([0.5, 1.5, -2, 0.1])])
    assert (model.inputs[0].name, model.outputs[0].name) == ("x:0", "y:0")
    assert any("net/add" in step.layers for step in model._program.steps)


def test_unsigned_ports_and_wide_indices():
    x = random((2, 5), "uint8")
    assert_same(tosajit.compile(UNSIGNED)(x), [x[:, ::-1], x.argmax(1)])


@pytest.mark.parametrize(
    ("content", "shapes", "message"),
    [
        (BATCHED, {0: (1, 2, 4)}, r"'x:0': expected a shape that fits \[-1, 2, 3\], found \[1, 2, 4\]"),
        (BATCHED, {"z": (1, 2, 3)}, r"one of the names \['x:0'\], found 'z'"),
        (BATCHED.replace(b"tosa.cast %half", b'"tfl.dequantize"(%half)'), None, "found tfl.dequantize, which was not"),
        (UNSIGNED.replace(b"reverse %x {axis = 1 : i32}", b"abs %x"), None, "tosa.abs of ui8 is not TOSA 1.0"),
    ],
    ids=["shape", "name", "leftover", "sign"],
)
def test_refusals(content, shapes, message):
    with pytest.raises(tosajit.Error, match=message):
        tosajit.compile(content, input_shapes=shapes)

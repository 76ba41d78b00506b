// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,lower-bodies | FileCheck %s

// A rescale by a half is a shift.
// CHECK-NOT: {{kernel.(rescale|high_mul)}}
// CHECK: "kernel.arithmetic_right_shift"
func.func @main(%x: tensor<64xi8>) -> tensor<64xi8> {
  %m = "tosa.const"() <{values = dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>
  %s = "tosa.const"() <{values = dense<31> : tensor<1xi8>}> : () -> tensor<1xi8>
  %from = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %to = "tosa.const"() <{values = dense<3> : tensor<1xi8>}> : () -> tensor<1xi8>
  %y = tosa.rescale %x, %m, %s, %from, %to
    {input_unsigned = false, output_unsigned = false, per_channel = false, rounding_mode = DOUBLE_ROUND, scale32 = true}
    : (tensor<64xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<64xi8> loc("Quantize:0")
  return %y : tensor<64xi8>
}

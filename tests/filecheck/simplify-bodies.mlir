// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,simplify-bodies | FileCheck %s
// RUN: tosajit opt %s --cpu x86-64-v3 --passes 'tosa-to-buffers,simplify-bodies{sums=false}' | FileCheck %s --check-prefix HINGE
// RUN: tosajit opt %s --cpu x86-64-v3 --passes 'tosa-to-buffers,simplify-bodies{sums=false hinges=false}' | FileCheck %s --check-prefix TABLE

// CHECK-NOT: kernel.high_mul
// CHECK: "kernel.mul"
// CHECK: "kernel.arithmetic_right_shift"
// HINGE: "kernel.hinge"
// TABLE: "kernel.table"
func.func @main(%x: tensor<64xi8>) -> tensor<64xi8> {
  %m = "tosa.const"() <{values = dense<1518500250> : tensor<1xi32>}> : () -> tensor<1xi32>
  %s = "tosa.const"() <{values = dense<33> : tensor<1xi8>}> : () -> tensor<1xi8>
  %from = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %to = "tosa.const"() <{values = dense<3> : tensor<1xi8>}> : () -> tensor<1xi8>
  %y = tosa.rescale %x, %m, %s, %from, %to
    {input_unsigned = false, output_unsigned = false, per_channel = false, rounding_mode = SINGLE_ROUND, scale32 = true}
    : (tensor<64xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<64xi8> loc("Quantize:0")
  return %y : tensor<64xi8>
}

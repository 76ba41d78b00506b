// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,choose-winograd | FileCheck %s
// RUN: tosajit opt %s --cpu x86-64-v3 --passes 'tosa-to-buffers,choose-winograd{most-weights=0}' | FileCheck %s --check-prefix FULL

// CHECK: "kernel.winograd"() {dot = "fma", patch = 4
// FULL-NOT: kernel.winograd
func.func @main(%x: tensor<1x18x18x32xf32>) -> tensor<1x16x16x32xf32> {
  %w = "tosa.const"() <{values = dense<0.5> : tensor<32x3x3x32xf32>}> : () -> tensor<32x3x3x32xf32>
  %b = "tosa.const"() <{values = dense<1.0> : tensor<32xf32>}> : () -> tensor<32xf32>
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %y = tosa.conv2d %x, %w, %b, %zero, %zero
    {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x18x18x32xf32>, tensor<32x3x3x32xf32>, tensor<32xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x16x16x32xf32> loc("Convolution2d:1")
  return %y : tensor<1x16x16x32xf32>
}

// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,choose-schedules | FileCheck %s
// RUN: tosajit opt %s --cpu x86-64-v3 --passes 'tosa-to-buffers,choose-schedules{tile=3,24 strip=12}' | FileCheck %s --check-prefix ASKED

// CHECK: "kernel.strips"() {dot = "fma", strip = 24 : i64, tile = [3, 32]
// ASKED: "kernel.strips"() {dot = "fma", strip = 12 : i64, tile = [3, 24]
func.func @main(%x: tensor<1x48x1x64xf32>) -> tensor<1x48x1x32xf32> {
  %w = "tosa.const"() <{values = dense<0.5> : tensor<32x1x1x64xf32>}> : () -> tensor<32x1x1x64xf32>
  %b = "tosa.const"() <{values = dense<1.0> : tensor<32xf32>}> : () -> tensor<32xf32>
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %y = tosa.conv2d %x, %w, %b, %zero, %zero
    {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x48x1x64xf32>, tensor<32x1x1x64xf32>, tensor<32xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x48x1x32xf32> loc("Convolution2d:1")
  return %y : tensor<1x48x1x32xf32>
}

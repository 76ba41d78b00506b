// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,merge-pixels | FileCheck %s

// CHECK: "kernel.window"() {outputs = [6, 8], size = [3, 6], stride = [1, 4]}
// CHECK: role = "taps"
// CHECK: "kernel.store"{{.*}} {view = memref<1x6x8x8xf32
func.func @main(%x: tensor<1x8x34x3xf32>) -> tensor<1x6x32x2xf32> {
  %w = "tosa.const"() <{values = dense<0.5> : tensor<2x3x3x3xf32>}> : () -> tensor<2x3x3x3xf32>
  %b = "tosa.const"() <{values = dense<1.0> : tensor<2xf32>}> : () -> tensor<2xf32>
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %y = tosa.conv2d %x, %w, %b, %zero, %zero
    {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x8x34x3xf32>, tensor<2x3x3x3xf32>, tensor<2xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x6x32x2xf32> loc("Convolution2d:1")
  return %y : tensor<1x6x32x2xf32>
}

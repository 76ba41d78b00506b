// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,fuse,choose-schedules,skip-zeros | FileCheck %s
// RUN: tosajit opt %s --cpu cortex-a76 --passes tosa-to-buffers,fuse,choose-schedules,skip-zeros | FileCheck %s --check-prefix NEON

// Only the second product follows a ReLU.
// CHECK: "kernel.strips"
// CHECK: "kernel.sparse"
// NEON-NOT: kernel.sparse
func.func @main(%x: tensor<1x6x6x64xf32>) -> tensor<1x6x6x64xf32> {
  %w = "tosa.const"() <{values = dense<0.5> : tensor<64x1x1x64xf32>}> : () -> tensor<64x1x1x64xf32>
  %b = "tosa.const"() <{values = dense<1.0> : tensor<64xf32>}> : () -> tensor<64xf32>
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %y = tosa.conv2d %x, %w, %b, %zero, %zero
    {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x6x6x64xf32>, tensor<64x1x1x64xf32>, tensor<64xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x6x6x64xf32> loc("Convolution2d:0")
  %relu = tosa.clamp %y {min_val = 0.0 : f32, max_val = 6.0 : f32} : (tensor<1x6x6x64xf32>) -> tensor<1x6x6x64xf32> loc("BoundedReLu:0")
  %z = tosa.conv2d %relu, %w, %b, %zero, %zero
    {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x6x6x64xf32>, tensor<64x1x1x64xf32>, tensor<64xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x6x6x64xf32> loc("Convolution2d:1")
  return %z : tensor<1x6x6x64xf32>
}

// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,fold-padding,remove-dead-kernels | FileCheck %s

// CHECK-NOT: kernel.pad
// CHECK: "kernel.matmul"
func.func @main(%x: tensor<1x4x4x8xf32>) -> tensor<1x4x4x16xf32> {
  %sides = tosa.const_shape {values = dense<[0, 0, 1, 1, 1, 1, 0, 0]> : tensor<8xindex>} : () -> !tosa.shape<8>
  %fill = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %p = tosa.pad %x, %sides, %fill : (tensor<1x4x4x8xf32>, !tosa.shape<8>, tensor<1xf32>) -> tensor<1x6x6x8xf32> loc("Pad:0")
  %w = "tosa.const"() <{values = dense<0.5> : tensor<16x3x3x8xf32>}> : () -> tensor<16x3x3x8xf32>
  %b = "tosa.const"() <{values = dense<1.0> : tensor<16xf32>}> : () -> tensor<16xf32>
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %y = tosa.conv2d %p, %w, %b, %zero, %zero
    {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x6x6x8xf32>, tensor<16x3x3x8xf32>, tensor<16xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x4x4x16xf32> loc("Convolution2d:1")
  return %y : tensor<1x4x4x16xf32>
}

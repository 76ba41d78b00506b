// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,rewrite-products | FileCheck %s
// RUN: tosajit opt %s --cpu x86-64-v3 --passes 'tosa-to-buffers,rewrite-products{narrow=false}' | FileCheck %s --check-prefix KEPT

// CHECK-NOT: kernel.matmul
// CHECK: "kernel.reduce"
// KEPT: "kernel.matmul"
func.func @main(%x: tensor<1x5x1x256xf32>) -> tensor<1x5x1x1xf32> {
  %w = "tosa.const"() <{values = dense<0.5> : tensor<1x1x1x256xf32>}> : () -> tensor<1x1x1x256xf32>
  %b = "tosa.const"() <{values = dense<1.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %y = tosa.conv2d %x, %w, %b, %zero, %zero
    {acc_type = f32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x5x1x256xf32>, tensor<1x1x1x256xf32>, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x5x1x1xf32> loc("Convolution2d:1")
  return %y : tensor<1x5x1x1xf32>
}

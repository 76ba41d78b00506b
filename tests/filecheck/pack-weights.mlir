// RUN: tosajit opt %s --cpu x86-64-v3 --passes 'tosa-to-buffers,choose-schedules{tile=4,16},pack-weights' | FileCheck %s

// The bias of 10 loses the zero point times the sum of the weights: 3 * 4 * 2.
// CHECK: value = dense<2> : tensor<64xi16>
// CHECK: value = dense<-14> : tensor<16xi32>
// CHECK: "kernel.packing"() {copies_input = true}
// CHECK: role = "weights", view = memref<1x1x1x2x16x2xi16
func.func @main(%x: tensor<1x8x1x4xi8>) -> tensor<1x8x1x16xi32> {
  %w = "tosa.const"() <{values = dense<2> : tensor<16x1x1x4xi8>}> : () -> tensor<16x1x1x4xi8>
  %b = "tosa.const"() <{values = dense<10> : tensor<16xi32>}> : () -> tensor<16xi32>
  %zero = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %zp = "tosa.const"() <{values = dense<3> : tensor<1xi8>}> : () -> tensor<1xi8>
  %y = tosa.conv2d %x, %w, %b, %zp, %zero
    {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x8x1x4xi8>, tensor<16x1x1x4xi8>, tensor<16xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x8x1x16xi32> loc("Convolution2d:1")
  return %y : tensor<1x8x1x16xi32>
}

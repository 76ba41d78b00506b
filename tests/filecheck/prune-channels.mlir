// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,fuse,prune-channels | FileCheck %s

// Three of the 16 channels are read, and a vector holds eight.
// CHECK: "kernel.alloc"() : () -> memref<32xi8>
// CHECK: value = dense<[1, 0, 0, 2, 0, 0, 0, 3]> : tensor<8xi8>
func.func @main(%x: tensor<1x4x1x4xi8>) -> tensor<1x4x1x1xi32> {
  %w = "tosa.const"() <{values = dense<2> : tensor<16x1x1x4xi8>}> : () -> tensor<16x1x1x4xi8>
  %b = "tosa.const"() <{values = dense<10> : tensor<16xi32>}> : () -> tensor<16xi32>
  %zero = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %y = tosa.conv2d %x, %w, %b, %zero, %zero
    {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x4x1x4xi8>, tensor<16x1x1x4xi8>, tensor<16xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x4x1x16xi32> loc("Convolution2d:1")
  %m = "tosa.const"() <{values = dense<1518500250> : tensor<1xi32>}> : () -> tensor<1xi32>
  %s = "tosa.const"() <{values = dense<36> : tensor<1xi8>}> : () -> tensor<1xi8>
  %from = "tosa.const"() <{values = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
  %to = "tosa.const"() <{values = dense<-128> : tensor<1xi8>}> : () -> tensor<1xi8>
  %r = tosa.rescale %y, %m, %s, %from, %to
    {input_unsigned = false, output_unsigned = false, per_channel = false, rounding_mode = DOUBLE_ROUND, scale32 = true}
    : (tensor<1x4x1x16xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x4x1x16xi8> loc("Convolution2d:1")
  %w2 = "tosa.const"() <{values = dense<[[[[1, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0]]]]> : tensor<1x1x1x16xi8>}> : () -> tensor<1x1x1x16xi8>
  %b2 = "tosa.const"() <{values = dense<10> : tensor<1xi32>}> : () -> tensor<1xi32>
  %zero2 = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %z = tosa.conv2d %r, %w2, %b2, %zero2, %zero2
    {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}
    : (tensor<1x4x1x16xi8>, tensor<1x1x1x16xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x4x1x1xi32> loc("Convolution2d:2")
  return %z : tensor<1x4x1x1xi32>
}

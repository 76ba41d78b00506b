// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,fuse,rescale-in-floats | FileCheck %s
// RUN: tosajit opt %s --cpu cortex-a76 --passes tosa-to-buffers,fuse,rescale-in-floats | FileCheck %s --check-prefix ARM

// CHECK: [[X:%.*]] = "kernel.result"() : () -> f32
// CHECK: [[INNER:%.*]] = "kernel.fma"([[X]],
// CHECK-NEXT: [[OUTER:%.*]] = "kernel.fma"([[X]], {{%.*}}, [[INNER]])
// CHECK-NEXT: "kernel.truncate"([[OUTER]])
// ARM: "kernel.rescale"
func.func @main(%x: tensor<1x4x1x4xi8>) -> tensor<1x4x1x16xi8> {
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
  return %r : tensor<1x4x1x16xi8>
}

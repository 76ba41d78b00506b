// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-kernels,kernels-to-vector | FileCheck %s

// CHECK: tosajit.stage = "vector"
// CHECK: func.func private @map_f32_{{[0-9a-f]+}}(
// CHECK: math.absf {{.*}} : vector<16xf32>
// CHECK: func.func private @"Abs:0+Floor:1"(
// CHECK: call @map_f32_{{[0-9a-f]+}}(
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %a = tosa.abs %x : (tensor<64xf32>) -> tensor<64xf32> loc("Abs:0")
  %y = tosa.floor %a : (tensor<64xf32>) -> tensor<64xf32> loc("Floor:1")
  return %y : tensor<64xf32>
}

// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers | FileCheck %s

// CHECK: tosajit.stage = "kernels", tosajit.target = {cpu = "x86-64-v3"
// CHECK: [[X:%.*]] = "kernel.input"
// CHECK: "kernel.map"
// CHECK-NEXT: "kernel.load"([[X]]) {view = memref<6x4xf32, strided<[1, 6]>>}
// CHECK-NEXT: "kernel.abs"
// CHECK: loc(fused["Transpose:0", "Abs:1"])
func.func @main(%x: tensor<4x6xf32>) -> tensor<6x4xf32> {
  %t = tosa.transpose %x {perms = array<i32: 1, 0>} : (tensor<4x6xf32>) -> tensor<6x4xf32> loc("Transpose:0")
  %y = tosa.abs %t : (tensor<6x4xf32>) -> tensor<6x4xf32> loc("Abs:1")
  return %y : tensor<6x4xf32>
}

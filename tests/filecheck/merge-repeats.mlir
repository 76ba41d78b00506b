// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,merge-repeats | FileCheck %s

// CHECK: "kernel.abs"
// CHECK: loc(fused["Abs:0", "Abs:1"])
// CHECK-NOT: kernel.abs
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %a = tosa.abs %x : (tensor<64xf32>) -> tensor<64xf32> loc("Abs:0")
  %b = tosa.abs %x : (tensor<64xf32>) -> tensor<64xf32> loc("Abs:1")
  %y = tosa.add %a, %b : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32> loc("Add:2")
  return %y : tensor<64xf32>
}

// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,merge-repeats | FileCheck %s

// Several kernels write a concatenation, but none between its two readers.
// CHECK: "kernel.abs"
// CHECK: loc(fused["Abs:1", "Abs:2"])
// CHECK-NOT: kernel.abs
func.func @main(%x: tensor<32xf32>, %z: tensor<32xf32>) -> tensor<64xf32> {
  %j = tosa.concat %x, %z {axis = 0 : i32} : (tensor<32xf32>, tensor<32xf32>) -> tensor<64xf32> loc("Concat:0")
  %a = tosa.abs %j : (tensor<64xf32>) -> tensor<64xf32> loc("Abs:1")
  %b = tosa.abs %j : (tensor<64xf32>) -> tensor<64xf32> loc("Abs:2")
  %y = tosa.add %a, %b : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32> loc("Add:3")
  return %y : tensor<64xf32>
}

// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,plan-memory | FileCheck %s
// RUN: tosajit opt %s --cpu x86-64-v3 --passes 'tosa-to-buffers,plan-memory{reuse=false}' | FileCheck %s --check-prefix APART

// CHECK: "kernel.alloc"() {offset = [[FIRST:[0-9]+]] : i64}
// CHECK: "kernel.alloc"
// CHECK: "kernel.alloc"() {offset = [[FIRST]] : i64}
// APART: "kernel.alloc"() {offset = 512 : i64}
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %a = tosa.abs %x : (tensor<64xf32>) -> tensor<64xf32> loc("Abs:0")
  %b = tosa.floor %a : (tensor<64xf32>) -> tensor<64xf32> loc("Floor:1")
  %c = tosa.exp %b : (tensor<64xf32>) -> tensor<64xf32> loc("Exp:2")
  %y = tosa.ceil %c : (tensor<64xf32>) -> tensor<64xf32> loc("Ceil:3")
  return %y : tensor<64xf32>
}

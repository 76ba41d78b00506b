// RUN: tosajit opt %s --cpu x86-64-v3 --state cache=next --passes tosa-to-buffers,tie-state | FileCheck %s

// CHECK: "kernel.tie"() {input = "cache", output = "next"}
// CHECK: [[CACHE:%.*]] = "kernel.input"() {{.*}} name = "cache"
// CHECK-NOT: kernel.map
// CHECK: "kernel.scatter"
// CHECK: "kernel.store"([[CACHE]])
func.func @main(%cache: tensor<1x8x4xf32> {tosajit.name = "cache"}, %place: tensor<1x1xi32>, %row: tensor<1x1x4xf32>)
    -> (tensor<1x8x4xf32> {tosajit.name = "next"}) {
  %next = tosa.scatter %cache, %place, %row
    : (tensor<1x8x4xf32>, tensor<1x1xi32>, tensor<1x1x4xf32>) -> tensor<1x8x4xf32>
  return %next : tensor<1x8x4xf32>
}

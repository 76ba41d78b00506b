// RUN: tosajit opt %s --passes name-layers,tfl-to-tosa | FileCheck %s

// CHECK: tosajit.stage = "tosa"
// CHECK: [[SUM:%.*]] = tosa.add {{.*}} loc("Add:0")
// CHECK-NEXT: tosa.clamp [[SUM]] {max_val = 6.0{{.*}} loc("BoundedReLu:0")
module attributes {tosajit.stage = "tfl"} {
  func.func @main(%x: tensor<4xf32> {tosajit.name = "x"}) -> (tensor<4xf32> {tosajit.name = "y"}) {
    %c = "tfl.const"() {value = dense<1.0> : tensor<4xf32>} : () -> tensor<4xf32>
    %y = "tfl.add"(%x, %c) {node = 0 : i64, fused_activation_function = "RELU6"} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    return %y : tensor<4xf32>
  }
}

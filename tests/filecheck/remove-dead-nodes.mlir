// RUN: tosajit opt %s --passes remove-dead-nodes | FileCheck %s

// CHECK: func.func @main
// CHECK-NEXT: "tfl.neg"(%arg0) {node = 2
// CHECK-NEXT: return
module attributes {tosajit.stage = "tfl"} {
  func.func @main(%x: tensor<4xf32> {tosajit.name = "x"}) -> (tensor<4xf32> {tosajit.name = "y"}) {
    %a = "tfl.abs"(%x) {node = 0 : i64} : (tensor<4xf32>) -> tensor<4xf32>
    %b = "tfl.custom"(%a) {node = 1 : i64, code = "Mystery"} : (tensor<4xf32>) -> tensor<4xf32>
    %y = "tfl.neg"(%x) {node = 2 : i64} : (tensor<4xf32>) -> tensor<4xf32>
    return %y : tensor<4xf32>
  }
}

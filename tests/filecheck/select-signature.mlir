// RUN: tosajit opt %s --passes 'select-signature{signature=second}' | FileCheck %s

// CHECK-NOT: func.func @main
// CHECK: func.func @g1
// CHECK-NEXT: tfl.neg
module attributes {tosajit.stage = "tfl"} {
  func.func @main(%x: tensor<4xf32> {tosajit.name = "x"}) -> (tensor<4xf32> {tosajit.name = "y"})
      attributes {tosajit.signatures = [{key = "first", inputs = [["x", 0]], outputs = [["y", 0]]}]} {
    %y = "tfl.abs"(%x) {node = 0 : i64} : (tensor<4xf32>) -> tensor<4xf32>
    return %y : tensor<4xf32>
  }
  func.func @g1(%x: tensor<4xf32> {tosajit.name = "x"}) -> (tensor<4xf32> {tosajit.name = "y"})
      attributes {tosajit.signatures = [{key = "second", inputs = [["x", 0]], outputs = [["y", 0]]}]} {
    %y = "tfl.neg"(%x) {node = 0 : i64} : (tensor<4xf32>) -> tensor<4xf32>
    return %y : tensor<4xf32>
  }
}

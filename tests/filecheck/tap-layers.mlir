// RUN: tosajit opt %s --passes 'name-layers,tap-layers{layers=Abs:0}' | FileCheck %s

// CHECK: [[ABS:%.*]] = "tfl.abs"
// CHECK: return [[ABS]] :
module attributes {tosajit.stage = "tfl"} {
  func.func @main(%x: tensor<4xf32> {tosajit.name = "x"}) -> (tensor<4xf32> {tosajit.name = "y"}) {
    %a = "tfl.abs"(%x) {node = 0 : i64} : (tensor<4xf32>) -> tensor<4xf32>
    %y = "tfl.neg"(%a) {node = 1 : i64} : (tensor<4xf32>) -> tensor<4xf32>
    return %y : tensor<4xf32>
  }
}

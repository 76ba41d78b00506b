module attributes {tosajit.format = 1 : i64, tosajit.stage = "tfl"} {
  func.func @main(%arg0: tensor<2xf32> {tosajit.name = "t0"} loc(unknown)) -> (tensor<2xf32> {tosajit.name = "t3"}) attributes {tosajit.signatures = [{inputs = [["x", 0]], key = "add", outputs = [["y", 0]]}]} {
    "tfl.call_once"() {init_subgraph_index = 2 : i64, node = 0 : i64} : () -> ()
    %0 = "tfl.var_handle"() {container = "", node = 1 : i64, shared_name = "total"} : () -> tensor<!tfl.resource>
    %1 = "tfl.read_variable"(%0) {node = 2 : i64} : (tensor<!tfl.resource>) -> tensor<2xf32>
    %2 = "tfl.add"(%1, %arg0) {node = 3 : i64} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    "tfl.assign_variable"(%0, %2) {node = 4 : i64} : (tensor<!tfl.resource>, tensor<2xf32>) -> ()
    return %2 : tensor<2xf32>
  }
  func.func @g1(%arg0: tensor<2xf32> {tosajit.name = "t0"} loc(unknown)) -> (tensor<2xf32> {tosajit.name = "t3"}) attributes {tosajit.signatures = [{inputs = [["x", 0]], key = "peek", outputs = [["y", 0]]}]} {
    "tfl.call_once"() {init_subgraph_index = 2 : i64, node = 0 : i64} : () -> ()
    %0 = "tfl.var_handle"() {container = "", node = 1 : i64, shared_name = "total"} : () -> tensor<!tfl.resource>
    %1 = "tfl.read_variable"(%0) {node = 2 : i64} : (tensor<!tfl.resource>) -> tensor<2xf32>
    %2 = "tfl.mul"(%1, %arg0) {node = 3 : i64} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    return %2 : tensor<2xf32>
  }
  func.func private @g2() {
    %0 = "tfl.var_handle"() {container = "", node = 0 : i64, shared_name = "total"} : () -> tensor<!tfl.resource>
    %1 = "tfl.const"() {value = dense<[1.000000e+01, 2.000000e+01]> : tensor<2xf32>} : () -> tensor<2xf32>
    "tfl.assign_variable"(%0, %1) {node = 1 : i64} : (tensor<!tfl.resource>, tensor<2xf32>) -> ()
    return
  }
}

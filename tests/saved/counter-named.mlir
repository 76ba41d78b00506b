module attributes {tosajit.format = 1 : i64, tosajit.stage = "named"} {
  func.func @main(%arg0: tensor<2xf32> {tosajit.name = "t0"} loc(unknown)) -> (tensor<2xf32> {tosajit.name = "t3"}) attributes {tosajit.signatures = [{inputs = [["x", 0]], key = "add", outputs = [["y", 0]]}]} {
    "tfl.call_once"() {init_subgraph_index = 2 : i64, node = 0 : i64} : () -> () loc("CallOnce:0")
    %0 = "tfl.var_handle"() {container = "", node = 1 : i64, shared_name = "total"} : () -> tensor<!tfl.resource> loc("VarHandle:1")
    %1 = "tfl.read_variable"(%0) {node = 2 : i64} : (tensor<!tfl.resource>) -> tensor<2xf32> loc("ReadVariable:2")
    %2 = "tfl.add"(%1, %arg0) {node = 3 : i64} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32> loc("Add:3")
    "tfl.assign_variable"(%0, %2) {node = 4 : i64} : (tensor<!tfl.resource>, tensor<2xf32>) -> () loc("AssignVariable:4")
    return %2 : tensor<2xf32>
  }
  func.func @g1(%arg0: tensor<2xf32> {tosajit.name = "t0"} loc(unknown)) -> (tensor<2xf32> {tosajit.name = "t3"}) attributes {tosajit.signatures = [{inputs = [["x", 0]], key = "peek", outputs = [["y", 0]]}]} {
    "tfl.call_once"() {init_subgraph_index = 2 : i64, node = 0 : i64} : () -> () loc("g1/CallOnce:0")
    %0 = "tfl.var_handle"() {container = "", node = 1 : i64, shared_name = "total"} : () -> tensor<!tfl.resource> loc("g1/VarHandle:1")
    %1 = "tfl.read_variable"(%0) {node = 2 : i64} : (tensor<!tfl.resource>) -> tensor<2xf32> loc("g1/ReadVariable:2")
    %2 = "tfl.mul"(%1, %arg0) {node = 3 : i64} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32> loc("g1/Mul:3")
    return %2 : tensor<2xf32>
  }
  func.func private @g2() {
    %0 = "tfl.var_handle"() {container = "", node = 0 : i64, shared_name = "total"} : () -> tensor<!tfl.resource> loc("g2/VarHandle:0")
    %1 = "tfl.const"() {value = dense<[1.000000e+01, 2.000000e+01]> : tensor<2xf32>} : () -> tensor<2xf32> loc("g2/Constant:1")
    "tfl.assign_variable"(%0, %1) {node = 1 : i64} : (tensor<!tfl.resource>, tensor<2xf32>) -> () loc("g2/AssignVariable:1")
    return
  }
}

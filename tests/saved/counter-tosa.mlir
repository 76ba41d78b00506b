module attributes {tosajit.format = 1 : i64, tosajit.stage = "tosa"} {
  func.func @main(%arg0: tensor<2xf32> {tosajit.dtype = "float32", tosajit.name = "t0"} loc(unknown), %arg1: tensor<2xf32> {tosajit.initial = dense<[1.000000e+01, 2.000000e+01]> : tensor<2xf32>, tosajit.state = ":total"} loc(unknown)) -> (tensor<2xf32> {tosajit.dtype = "float32", tosajit.name = "t3"}, tensor<2xf32> {tosajit.state = ":total"}) attributes {tosajit.signatures = [{inputs = [["x", 0]], key = "add", outputs = [["y", 0]]}]} {
    %0 = tosa.identity %arg1 : (tensor<2xf32>) -> tensor<2xf32> loc("ReadVariable:2")
    %1 = tosa.add %0, %arg0 : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32> loc("Add:3")
    %2 = tosa.identity %1 : (tensor<2xf32>) -> tensor<2xf32> loc("AssignVariable:4")
    return %1, %2 : tensor<2xf32>, tensor<2xf32>
  }
  func.func @g1(%arg0: tensor<2xf32> {tosajit.dtype = "float32", tosajit.name = "t0"} loc(unknown), %arg1: tensor<2xf32> {tosajit.initial = dense<[1.000000e+01, 2.000000e+01]> : tensor<2xf32>, tosajit.state = ":total"} loc(unknown)) -> (tensor<2xf32> {tosajit.dtype = "float32", tosajit.name = "t3"}, tensor<2xf32> {tosajit.state = ":total"}) attributes {tosajit.signatures = [{inputs = [["x", 0]], key = "peek", outputs = [["y", 0]]}]} {
    %0 = tosa.identity %arg1 : (tensor<2xf32>) -> tensor<2xf32> loc("g1/ReadVariable:2")
    %1 = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8> loc("g1/Mul:3")
    %2 = tosa.mul %0, %arg0, %1 : (tensor<2xf32>, tensor<2xf32>, tensor<1xi8>) -> tensor<2xf32> loc("g1/Mul:3")
    return %2, %arg1 : tensor<2xf32>, tensor<2xf32>
  }
}

module attributes {tosajit.format = 1 : i64, tosajit.stage = "named"} {
  func.func @main(%arg0: tensor<1x3xf32> {tosajit.name = "t0"} loc(unknown)) -> (tensor<1x3xf32> {tosajit.name = "t5"}) {
    %0 = "tfl.const"() {value = dense<[[0.345584184, 0.821618139, 0.330437064], [-1.30315721, 0.90535587, 0.446374565], [-0.536953211, 0.581118107, 0.364572406]]> : tensor<3x3xf32>} : () -> tensor<3x3xf32> loc("Constant:0")
    %1 = "tfl.const"() {value = dense<[[0.189053386, -0.52274847, -0.413063556], [-2.44146729, 1.79970741, 1.14416587], [-0.325422823, 0.773806571, 0.281210661]]> : tensor<3x3xf32>} : () -> tensor<3x3xf32> loc("Constant:0.1")
    %2 = "tfl.const"() {value = dense<[0.125730217, -0.132104859, 0.640422642]> : tensor<3xf32>} : () -> tensor<3xf32> loc("Constant:0.2")
    %3 = "tfl.variable"() {tensor = 1 : i64} : () -> tensor<1x3xf32> loc("Variable:0")
    %4 = "tfl.rnn"(%arg0, %0, %1, %2, %3) {asymmetric_quantize_inputs = false, fused_activation_function = "TANH", node = 0 : i64} : (tensor<1x3xf32>, tensor<3x3xf32>, tensor<3x3xf32>, tensor<3xf32>, tensor<1x3xf32>) -> tensor<1x3xf32> loc("Rnn:0")
    return %4 : tensor<1x3xf32>
  }
}

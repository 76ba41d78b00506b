module attributes {tosajit.format = 1 : i64, tosajit.stage = "tosa"} {
  func.func @main(%arg0: tensor<1x8xi8> {tosajit.dtype = "int8", tosajit.name = "x", tosajit.quantization = {axis = 0 : i64, scales = [1.250000e-01], zero_points = array<i64: 3>}} loc(unknown)) -> (tensor<1x5xi8> {tosajit.dtype = "int8", tosajit.name = "y", tosajit.quantization = {axis = 0 : i64, scales = [6.250000e-02], zero_points = array<i64: -10>}}) attributes {tosajit.signatures = [{inputs = [["features", 0]], key = "serve", outputs = [["scores", 0]]}]} {
    %0 = tosa.const_shape  {values = dense<[1, 1, 1, 8]> : tensor<4xindex>} : () -> !tosa.shape<4> loc("FullyConnected:0")
    %1 = tosa.reshape %arg0, %0 : (tensor<1x8xi8>, !tosa.shape<4>) -> tensor<1x1x1x8xi8> loc("FullyConnected:0")
    %2 = "tosa.const"() <{values = dense<[[[[89, 35, 2, -59, -50, -118, -109, -124]]], [[[-84, 80, 38, 105, 0, 27, 120, 58]]], [[[33, 11, 15, 111, -57, 80, 43, -128]]], [[[-28, 91, 13, -120, 67, 58, 88, -84]]], [[[-106, 92, -123, 10, -108, -52, -5, -20]]]]> : tensor<5x1x1x8xi8>}> : () -> tensor<5x1x1x8xi8> loc("ConstantFilter:0")
    %3 = "tosa.const"() <{values = dense<[70, 28, 2, -46, -39]> : tensor<5xi32>}> : () -> tensor<5xi32> loc("ConstantBias:0")
    %4 = "tosa.const"() <{values = dense<3> : tensor<1xi8>}> : () -> tensor<1xi8> loc("FullyConnected:0")
    %5 = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8> loc("FullyConnected:0")
    %6 = tosa.conv2d %1, %2, %3, %4, %5 {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>} : (tensor<1x1x1x8xi8>, tensor<5x1x1x8xi8>, tensor<5xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x1x1x5xi32> loc("FullyConnected:0")
    %7 = "tosa.const"() <{values = dense<[1099511680, 1099511680, 1649267456, 1099511680, 1374389504]> : tensor<5xi32>}> : () -> tensor<5xi32> loc("FullyConnected:0")
    %8 = "tosa.const"() <{values = dense<[40, 39, 39, 38, 38]> : tensor<5xi8>}> : () -> tensor<5xi8> loc("FullyConnected:0")
    %9 = "tosa.const"() <{values = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32> loc("FullyConnected:0")
    %10 = "tosa.const"() <{values = dense<-10> : tensor<1xi8>}> : () -> tensor<1xi8> loc("FullyConnected:0")
    %11 = tosa.rescale %6, %7, %8, %9, %10 {input_unsigned = false, output_unsigned = false, per_channel = true, rounding_mode = SINGLE_ROUND, scale32 = true} : (tensor<1x1x1x5xi32>, tensor<5xi32>, tensor<5xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x1x1x5xi8> loc("FullyConnected:0")
    %12 = tosa.const_shape  {values = dense<[1, 5]> : tensor<2xindex>} : () -> !tosa.shape<2> loc("FullyConnected:0")
    %13 = tosa.reshape %11, %12 : (tensor<1x1x1x5xi8>, !tosa.shape<2>) -> tensor<1x5xi8> loc("FullyConnected:0")
    %14 = tosa.clamp %13 {max_val = 86 : i8, min_val = -10 : i8} : (tensor<1x5xi8>) -> tensor<1x5xi8> loc("BoundedReLu:0")
    return %14 : tensor<1x5xi8>
  }
}

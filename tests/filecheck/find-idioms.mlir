// RUN: tosajit opt %s --passes find-idioms | FileCheck %s

// Two running sums of two elements. The second is padded with 1, so it stays as it is.
// CHECK: [[SUMS:%.*]] = tosa.custom %arg0 {{.*}} operator_name = "running_sum"{{.*}} loc("Cumsum:0")
// CHECK-NOT: tosa.custom
// CHECK: tosa.slice [[SUMS]]
// CHECK: tosa.pad
// CHECK: tosa.add [[SUMS]]
func.func @main(%x: tensor<3x2x1xf32>) -> tensor<3x2x1xf32> {
  %start = tosa.const_shape {values = dense<0> : tensor<3xindex>} : () -> !tosa.shape<3>
  %size = tosa.const_shape {values = dense<[3, 1, 1]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %sides = tosa.const_shape {values = dense<[0, 0, 1, 0, 0, 0]> : tensor<6xindex>} : () -> !tosa.shape<6>
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %one = "tosa.const"() <{values = dense<1.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %a = tosa.slice %x, %start, %size : (tensor<3x2x1xf32>, !tosa.shape<3>, !tosa.shape<3>) -> tensor<3x1x1xf32>
  %b = tosa.pad %a, %sides, %zero : (tensor<3x1x1xf32>, !tosa.shape<6>, tensor<1xf32>) -> tensor<3x2x1xf32>
  %y = tosa.add %x, %b : (tensor<3x2x1xf32>, tensor<3x2x1xf32>) -> tensor<3x2x1xf32> loc("Cumsum:0")
  %c = tosa.slice %y, %start, %size : (tensor<3x2x1xf32>, !tosa.shape<3>, !tosa.shape<3>) -> tensor<3x1x1xf32>
  %d = tosa.pad %c, %sides, %one : (tensor<3x1x1xf32>, !tosa.shape<6>, tensor<1xf32>) -> tensor<3x2x1xf32>
  %z = tosa.add %y, %d : (tensor<3x2x1xf32>, tensor<3x2x1xf32>) -> tensor<3x2x1xf32>
  return %z : tensor<3x2x1xf32>
}

// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,share-heads,remove-dead-kernels | FileCheck %s

// CHECK-NOT: kernel.map
// CHECK: role = "input", view = memref<2x3x1x8xf32
// CHECK-NEXT: role = "weights", view = memref<2x8x16xf32
func.func @main(%scores: tensor<6x1x8xf32>, %values: tensor<2x1x8x16xf32>) -> tensor<6x1x16xf32> {
  %times = tosa.const_shape {values = dense<[1, 3, 1, 1]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %repeated = tosa.tile %values, %times : (tensor<2x1x8x16xf32>, !tosa.shape<4>) -> tensor<2x3x8x16xf32>
  %shape = tosa.const_shape {values = dense<[6, 8, 16]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %heads = tosa.reshape %repeated, %shape : (tensor<2x3x8x16xf32>, !tosa.shape<3>) -> tensor<6x8x16xf32>
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %y = tosa.matmul %scores, %heads, %zero, %zero
    : (tensor<6x1x8xf32>, tensor<6x8x16xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<6x1x16xf32>
  return %y : tensor<6x1x16xf32>
}

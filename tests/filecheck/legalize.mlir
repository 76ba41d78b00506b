// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,legalize | FileCheck %s

// CHECK-NOT: kernel.pad
// CHECK: "kernel.store"{{.*}} {view = memref<1x4x4x8xf32, strided<[288, 48, 8, 1], offset: 56>>}
// CHECK-COUNT-4: "kernel.map"
// CHECK-NOT: kernel.pad
func.func @main(%x: tensor<1x4x4x8xf32>) -> tensor<1x6x6x8xf32> {
  %sides = tosa.const_shape {values = dense<[0, 0, 1, 1, 1, 1, 0, 0]> : tensor<8xindex>} : () -> !tosa.shape<8>
  %fill = "tosa.const"() <{values = dense<7.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %p = tosa.pad %x, %sides, %fill : (tensor<1x4x4x8xf32>, !tosa.shape<8>, tensor<1xf32>) -> tensor<1x6x6x8xf32> loc("Pad:0")
  return %p : tensor<1x6x6x8xf32>
}

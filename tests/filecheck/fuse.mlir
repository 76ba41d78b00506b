// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,fuse | FileCheck %s
// RUN: tosajit opt %s --cpu x86-64-v3 --passes 'tosa-to-buffers,fuse{most-ops=1}' | FileCheck %s --check-prefix SHORT

// CHECK-NOT: kernel.alloc
// CHECK: [[ABS:%.*]] = "kernel.abs"
// CHECK-NEXT: "kernel.floor"([[ABS]])
// CHECK: loc(fused["Abs:0", "Floor:1"])
// SHORT: loc("Abs:0")
// SHORT: loc("Floor:1")
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %a = tosa.abs %x : (tensor<64xf32>) -> tensor<64xf32> loc("Abs:0")
  %y = tosa.floor %a : (tensor<64xf32>) -> tensor<64xf32> loc("Floor:1")
  return %y : tensor<64xf32>
}

// RUN: tosajit opt %s --cpu x86-64-v3 --passes tosa-to-buffers,fuse,fuse-rows | FileCheck %s
// RUN: tosajit opt %s --cpu x86-64-v3 --passes 'tosa-to-buffers,fuse,fuse-rows{shortest=65}' | FileCheck %s --check-prefix SHORT

// CHECK-NOT: kernel.alloc
// CHECK: "kernel.rowwise"
// CHECK: [[EXP:%.*]] = "kernel.exp"
// CHECK-NEXT: [[SUM:%.*]] = "kernel.row_add"([[EXP]])
// CHECK-NEXT: [[SHARE:%.*]] = "kernel.reciprocal"([[SUM]])
// CHECK-NEXT: "kernel.sub"([[EXP]], [[SHARE]])
// CHECK: loc(fused["Exp:0", "Reduce:1", "Div:2", "Sub:3"])
// SHORT-NOT: kernel.rowwise
// SHORT: "kernel.reduce"
func.func @main(%x: tensor<3x64xf32>) -> tensor<3x64xf32> {
  %e = tosa.exp %x : (tensor<3x64xf32>) -> tensor<3x64xf32> loc("Exp:0")
  %s = tosa.reduce_sum %e {axis = 1 : i32} : (tensor<3x64xf32>) -> tensor<3x1xf32> loc("Reduce:1")
  %r = tosa.reciprocal %s : (tensor<3x1xf32>) -> tensor<3x1xf32> loc("Div:2")
  %y = tosa.sub %e, %r : (tensor<3x64xf32>, tensor<3x1xf32>) -> tensor<3x64xf32> loc("Sub:3")
  return %y : tensor<3x64xf32>
}

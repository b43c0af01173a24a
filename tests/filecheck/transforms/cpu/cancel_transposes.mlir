// RUN: xdsl-opt -f ttir %s -p 'cpu-cancel-transposes' | filecheck %s

// CHECK-NOT:  tt.trans
// CHECK:      %[[POWER:.*]] = math.exp %x : tensor<4x8xf32>
// CHECK-NEXT: "tt.reduce"(%[[POWER]]) <{axis = 0 : i32}>
tt.func @reduced(%x: tensor<4x8xf32>) -> tensor<8xf32> {
  %turned = tt.trans %x {order = array<i32: 1, 0>} : tensor<4x8xf32> -> tensor<8x4xf32>
  %power = math.exp %turned : tensor<8x4xf32>
  %sums = "tt.reduce"(%power) <{axis = 1 : i32}> ({
  ^bb0(%l: f32, %r: f32):
    %both = arith.addf %l, %r : f32
    tt.reduce.return %both : f32
  }) : (tensor<8x4xf32>) -> tensor<8xf32>
  tt.return %sums : tensor<8xf32>
}

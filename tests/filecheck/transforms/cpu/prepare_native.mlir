// RUN: xdsl-opt -f ttir %s -p tts-prepare-native,tt-cleanup | filecheck %s

// CHECK-LABEL: @column_major
// CHECK:       %[[VIEW:.*]] = tts.view %x[0] strides: [64, 1] {{.*}} -> !tts.view<tensor<4x8xf32>>
// CHECK-NEXT:  %[[TILE:.*]] = tts.read %[[VIEW]]
// CHECK-NEXT:  tt.trans %[[TILE]] {order = array<i32: 1, 0>} : tensor<4x8xf32> -> tensor<8x4xf32>
tt.func @column_major(%x: !tt.ptr<f32>) -> tensor<8x4xf32> {
  %view = tts.view %x[0] strides: [1, 64] : !tt.ptr<f32> -> !tts.view<tensor<8x4xf32>>
  %tile = tts.read %view : !tts.view<tensor<8x4xf32>>
  tt.return %tile : tensor<8x4xf32>
}

// CHECK-LABEL: @half_dot
// CHECK-COUNT-3: arith.extf
// CHECK-NEXT:  tt.dot {{.*}} -> tensor<16x16xf32>
// CHECK-NEXT:  arith.truncf
tt.func @half_dot(%a: tensor<16x16xf16>, %b: tensor<16x16xf16>, %c: tensor<16x16xf16>) -> tensor<16x16xf16> {
  %d = tt.dot %a, %b, %c : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf16>
  tt.return %d : tensor<16x16xf16>
}

// The loop carries the sums alone, and the tile is summed as it lies in memory.
// CHECK-LABEL: @column_sums
// CHECK:       scf.for {{.*}} -> (tensor<8xf32>)
// CHECK-NOT:     tt.trans
// CHECK:         "tt.reduce"(%{{.*}}) <{axis = 0 : i32}>
// CHECK:         scf.yield
// CHECK-NOT:   tt.reduce
tt.func @column_sums(%x: !tt.ptr<f32>, %start: index, %end: index, %step: index) -> tensor<8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8x4xf32>
  %totals = scf.for %at = %start to %end step %step iter_args(%held = %zeros) -> (tensor<8x4xf32>) {
    %view = tts.view %x[%at] strides: [1, 64] : !tt.ptr<f32> -> !tts.view<tensor<8x4xf32>>
    %tile = tts.read %view : !tts.view<tensor<8x4xf32>>
    %sum = arith.addf %held, %tile : tensor<8x4xf32>
    scf.yield %sum : tensor<8x4xf32>
  }
  %sums = "tt.reduce"(%totals) <{axis = 1 : i32}> ({
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tt.reduce.return %c : f32
  }) : (tensor<8x4xf32>) -> tensor<8xf32>
  tt.return %sums : tensor<8xf32>
}

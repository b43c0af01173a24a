// RUN: xdsl-opt -f ttir %s -p tts-prepare-native | filecheck %s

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

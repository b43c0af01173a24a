// RUN: xdsl-opt -f ttir %s -p 'cpu-turn-accesses' | filecheck %s

// CHECK:      %[[VIEW:.*]] = tts.view %x[0] strides: [%pitch, 1] upper: [4, %n] {{.*}} -> !tts.view<tensor<4x8xf32>>
// CHECK-NEXT: %[[TILE:.*]] = tts.read %[[VIEW]]
// CHECK-NEXT: tt.trans %[[TILE]] {order = array<i32: 1, 0>} : tensor<4x8xf32> -> tensor<8x4xf32>
tt.func @column_major(%x: !tt.ptr<f32>, %pitch: index, %n: index) -> tensor<8x4xf32> {
  %view = tts.view %x[0] strides: [1, %pitch] upper: [%n, 4] : !tt.ptr<f32> -> !tts.view<tensor<8x4xf32>>
  %tile = tts.read %view : !tts.view<tensor<8x4xf32>>
  tt.return %tile : tensor<8x4xf32>
}

// RUN: xdsl-opt -f ttir %s -p 'cpu-grid-loop' | filecheck %s

// CHECK:      %[[FIRST:.*]], %[[END:.*]] = cpu.programs
// CHECK:      scf.for %[[NUMBER:.*]] = %[[FIRST]] to %[[END]]
// CHECK-NEXT:   %down, %across, %{{.*}} = cpu.program %[[NUMBER]] {order = array<i64: 0, 1, 2>}
// CHECK:        tts.write
tt.func @tiles(%p: !tt.ptr<f32>, %pitch: i32, %tile: tensor<4x64xf32>) {
  %down = tt.get_program_id x : i32
  %across = tt.get_program_id y : i32
  %width = arith.constant 64 : i32
  %top = arith.muli %down, %pitch : i32
  %left = arith.muli %across, %width : i32
  %corner = arith.addi %top, %left : i32
  %offset = arith.index_cast %corner : i32 to index
  %view = tts.view %p[%offset] strides: [4096, 1] : !tt.ptr<f32> -> !tts.view<tensor<4x64xf32>>
  tts.write %view, %tile : !tts.view<tensor<4x64xf32>>
  tt.return
}

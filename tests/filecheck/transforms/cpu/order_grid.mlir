// RUN: xdsl-opt -f ttir %s -p 'cpu-grid-loop,cpu-order-grid' | filecheck %s

// CHECK: cpu.program %{{.*}} {order = array<i64: 1, 0, 2>}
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

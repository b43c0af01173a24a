// RUN: xdsl-opt -f ttir %s -p 'cpu-grid-loop,cpu-band-grid' | filecheck %s

// CHECK-LABEL: @product
// CHECK:       %[[HEIGHT:.*]] = arith.constant 8 : index
// CHECK:       %[[NUMBER:.*]] = scf.if
// CHECK:         arith.minui %[[HEIGHT]]
// CHECK:       cpu.program %[[NUMBER]]
tt.func @product(%x: !tt.ptr<f32>, %c: tensor<32x32xf32>) {
  %across = tt.get_program_id x : i32
  %down = tt.get_program_id y : i32
  %left = arith.index_cast %across : i32 to index
  %top = arith.index_cast %down : i32 to index
  %rows = tts.view %x[%top] strides: [32, 1] : !tt.ptr<f32> -> !tts.view<tensor<32x32xf32>>
  %columns = tts.view %x[%left] strides: [32, 1] : !tt.ptr<f32> -> !tts.view<tensor<32x32xf32>>
  %a = tts.read %rows : !tts.view<tensor<32x32xf32>>
  %b = tts.read %columns : !tts.view<tensor<32x32xf32>>
  %d = tt.dot %a, %b, %c : tensor<32x32xf32> * tensor<32x32xf32> -> tensor<32x32xf32>
  tt.return
}

// CHECK-LABEL: @heads
// CHECK:       arith.index_cast %head_stride
// CHECK:       %[[NUMBER:.*]] = scf.if
// CHECK:       cpu.program %[[NUMBER]]
tt.func @heads(%p: !tt.ptr<f32>, %head_stride: i32, %tile: tensor<64xf32>) {
  %head = tt.get_program_id y : i32
  %start = arith.muli %head, %head_stride : i32
  %offset = arith.index_cast %start : i32 to index
  %view = tts.view %p[%offset] strides: [1] : !tt.ptr<f32> -> !tts.view<tensor<64xf32>>
  tts.write %view, %tile : !tts.view<tensor<64xf32>>
  tt.return
}

// RUN: xdsl-opt -f ttir %s -p 'cpu-grid-loop,cpu-pack-matmuls,cpu-fuse,cpu-memoize' | filecheck %s

// CHECK-LABEL: @apart
// CHECK:       %[[KEPT:.*]], %{{.*}} = cpu.memoize %offset {slots
// CHECK:         cpu.load %x[%offset,
// CHECK:         cpu.yield
// CHECK:       cpu.matmul %[[KEPT]], %[[KEPT]]
tt.func @apart(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>) attributes {cpu.storages = array<i64: 0, 1>} {
  %id = tt.get_program_id x : i32
  %offset = arith.index_cast %id : i32 to index
  %from = tts.view %x[%offset] strides: [64, 1] : !tt.ptr<f32> -> !tts.view<tensor<16x16xf32>>
  %a = tts.read %from : !tts.view<tensor<16x16xf32>>
  %zeros = arith.constant dense<0.0> : tensor<16x16xf32>
  %c = tt.dot %a, %a, %zeros : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  %to = tts.view %out[0] strides: [16, 1] : !tt.ptr<f32> -> !tts.view<tensor<16x16xf32>>
  tts.write %to, %c : !tts.view<tensor<16x16xf32>>
  tt.return
}

// CHECK-LABEL: @overwritten
// CHECK-NOT:   cpu.memoize
tt.func @overwritten(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>) attributes {cpu.storages = array<i64: 0, 0>} {
  %id = tt.get_program_id x : i32
  %offset = arith.index_cast %id : i32 to index
  %from = tts.view %x[%offset] strides: [64, 1] : !tt.ptr<f32> -> !tts.view<tensor<16x16xf32>>
  %a = tts.read %from : !tts.view<tensor<16x16xf32>>
  %zeros = arith.constant dense<0.0> : tensor<16x16xf32>
  %c = tt.dot %a, %a, %zeros : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
  %to = tts.view %out[0] strides: [16, 1] : !tt.ptr<f32> -> !tts.view<tensor<16x16xf32>>
  tts.write %to, %c : !tts.view<tensor<16x16xf32>>
  tt.return
}

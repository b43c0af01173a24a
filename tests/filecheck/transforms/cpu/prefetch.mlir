// RUN: xdsl-opt -f ttir %s -p 'cpu-grid-loop,cpu-pack-matmuls,cpu-fuse,cpu-prefetch' | filecheck %s

// CHECK-LABEL: @in_its_own_loop
// CHECK:       %[[STEP:.*]] = cpu.forecast %offset
// CHECK-NEXT:  %[[NEXT:.*]] = arith.addi %offset, %[[STEP]]
// CHECK:       cpu.prefetch %out[%[[NEXT]], %{{.*}} * 4096, %{{.*}}]
// CHECK-NEXT:  cpu.store
tt.func @in_its_own_loop(%out: !tt.ptr<f32>, %tile: tensor<16x16xf32>) {
  %id = tt.get_program_id x : i32
  %offset = arith.index_cast %id : i32 to index
  %to = tts.view %out[%offset] strides: [4096, 1] : !tt.ptr<f32> -> !tts.view<tensor<16x16xf32>>
  tts.write %to, %tile : !tts.view<tensor<16x16xf32>>
  tt.return
}

// CHECK-LABEL: @some_rows_ahead
// CHECK:       cpu.loop (%[[ROW:.*]] < 64,
// CHECK:       %[[WITHIN:.*]] = arith.cmpi slt, %[[ROW]]
// CHECK-NEXT:  %[[AHEAD:.*]] = arith.select %[[WITHIN]]
// CHECK-NEXT:  cpu.prefetch %out[%[[AHEAD]], %[[ROW]] * 4096, %{{.*}}]
tt.func @some_rows_ahead(%out: !tt.ptr<f32>, %tile: tensor<64x64xf32>) {
  %id = tt.get_program_id x : i32
  %offset = arith.index_cast %id : i32 to index
  %to = tts.view %out[%offset] strides: [4096, 1] : !tt.ptr<f32> -> !tts.view<tensor<64x64xf32>>
  tts.write %to, %tile : !tts.view<tensor<64x64xf32>>
  tt.return
}

// CHECK-LABEL: @in_a_product
// CHECK-NOT:   cpu.prefetch
// CHECK:       cpu.forecast %offset
// CHECK:       cpu.matmul {{(%[0-9a-z_]+, ){7}%[0-9a-z_]+}} {block
tt.func @in_a_product(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>) attributes {cpu.storages = array<i64: 0, 1>} {
  %id = tt.get_program_id x : i32
  %offset = arith.index_cast %id : i32 to index
  %from = tts.view %x[%offset] strides: [64, 1] : !tt.ptr<f32> -> !tts.view<tensor<32x32xf32>>
  %a = tts.read %from : !tts.view<tensor<32x32xf32>>
  %zeros = arith.constant dense<0.0> : tensor<32x32xf32>
  %c = tt.dot %a, %a, %zeros : tensor<32x32xf32> * tensor<32x32xf32> -> tensor<32x32xf32>
  %to = tts.view %out[0] strides: [32, 1] : !tt.ptr<f32> -> !tts.view<tensor<32x32xf32>>
  tts.write %to, %c : !tts.view<tensor<32x32xf32>>
  tt.return
}

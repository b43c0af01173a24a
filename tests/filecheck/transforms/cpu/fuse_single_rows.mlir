// RUN: xdsl-opt -f ttir %s -p 'cpu-pack-matmuls,cpu-fuse,cpu-demanded-elements,cpu-fuse-single-rows' | filecheck %s

// CHECK-LABEL: @one_row
// CHECK:       %[[W:.*]] = cpu.load %w
// CHECK-NEXT:  %[[A:.*]] = cpu.get %a
// CHECK-NEXT:  arith.mulf %[[A]], %[[W]]
// CHECK-NOT:   cpu.matmul
tt.func @one_row(%a: tensor<16x32xf32>, %w: !tt.ptr<f32>, %out: !tt.ptr<f32>) {
  %from = tts.view %w[0] strides: [4096, 1] : !tt.ptr<f32> -> !tts.view<tensor<32x32xf32>>
  %b = tts.read %from : !tts.view<tensor<32x32xf32>>
  %zeros = arith.constant dense<0.0> : tensor<16x32xf32>
  %c = tt.dot %a, %b, %zeros : tensor<16x32xf32> * tensor<32x32xf32> -> tensor<16x32xf32>
  %to = tts.view %out[0] strides: [32, 1] upper: [1, 32] : !tt.ptr<f32> -> !tts.view<tensor<16x32xf32>>
  tts.write %to, %c : !tts.view<tensor<16x32xf32>>
  tt.return
}

// CHECK-LABEL: @any_rows
// CHECK-NOT:   arith.mulf
// CHECK:       cpu.matmul
tt.func @any_rows(%a: tensor<16x32xf32>, %w: !tt.ptr<f32>, %out: !tt.ptr<f32>, %m: index) {
  %from = tts.view %w[0] strides: [4096, 1] : !tt.ptr<f32> -> !tts.view<tensor<32x32xf32>>
  %b = tts.read %from : !tts.view<tensor<32x32xf32>>
  %zeros = arith.constant dense<0.0> : tensor<16x32xf32>
  %c = tt.dot %a, %b, %zeros : tensor<16x32xf32> * tensor<32x32xf32> -> tensor<16x32xf32>
  %to = tts.view %out[0] strides: [32, 1] upper: [%m, 32] : !tt.ptr<f32> -> !tts.view<tensor<16x32xf32>>
  tts.write %to, %c : !tts.view<tensor<16x32xf32>>
  tt.return
}

// RUN: xdsl-opt -f ttir %s -p 'cpu-pack-matmuls,cpu-fuse,cpu-demanded-elements' | filecheck %s

// The store's bound goes back through the product to the load of `a`, and the store needs no mask.
// CHECK:      %[[LOADED:.*]] = arith.minsi %rows, %{{.*}} : index
// CHECK-NEXT: cpu.loop (%{{.*}} < %[[LOADED]] of 16, %{{.*}} < 8)
// CHECK:      %[[MULTIPLIED:.*]] = arith.minsi %rows, %{{.*}} : index
// CHECK:      cpu.matmul %{{.*}}, %b, %[[MULTIPLIED]],
// CHECK:      cpu.loop (%{{.*}} < %{{.*}} of 16, %{{.*}} < 16)
// CHECK:        cpu.store %out[{{.*}}] with
tt.func @few_rows(%x: !tt.ptr<f32>, %out: !tt.ptr<f32>, %b: tensor<8x16xf32>, %rows: index) {
  %from = tts.view %x[0] strides: [8, 1] : !tt.ptr<f32> -> !tts.view<tensor<16x8xf32>>
  %a = tts.read %from : !tts.view<tensor<16x8xf32>>
  %zeros = arith.constant dense<0.0> : tensor<16x16xf32>
  %c = tt.dot %a, %b, %zeros : tensor<16x8xf32> * tensor<8x16xf32> -> tensor<16x16xf32>
  %to = tts.view %out[0] strides: [16, 1] upper: [%rows, 16] : !tt.ptr<f32> -> !tts.view<tensor<16x16xf32>>
  tts.write %to, %c : !tts.view<tensor<16x16xf32>>
  tt.return
}

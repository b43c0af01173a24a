// RUN: xdsl-opt -f ttir %s -p 'tts-to-cpu' | filecheck %s

// CHECK-LABEL: @each_alone
// CHECK:       %[[ROW:.*]] = cpu.loop
// CHECK:         cpu.load
// CHECK:       %[[NEGATIVE:.*]] = cpu.loop
// CHECK-NEXT:    cpu.get %[[ROW]]
// CHECK:       cpu.loop
// CHECK:         cpu.get %[[NEGATIVE]]
// CHECK-NEXT:    cpu.store
tt.func @each_alone(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>) {
  %from = tts.view %x[0] strides: [1] : !tt.ptr<f32> -> !tts.view<tensor<64xf32>>
  %row = tts.read %from : !tts.view<tensor<64xf32>>
  %negative = arith.negf %row : tensor<64xf32>
  %to = tts.view %y[1] strides: [1] : !tt.ptr<f32> -> !tts.view<tensor<64xf32>>
  tts.write %to, %negative : !tts.view<tensor<64xf32>>
  tt.return
}

// CHECK-LABEL: @plain
// CHECK:       cpu.matmul %a, %b, {{.*}} {block = array<i64: 1, 1>, kernel = "f32", panel = 128 : i64}
tt.func @plain(%a: tensor<32x16xf32>, %b: tensor<16x128xf32>, %c: tensor<32x128xf32>) -> tensor<32x128xf32> {
  %d = tt.dot %a, %b, %c : tensor<32x16xf32> * tensor<16x128xf32> -> tensor<32x128xf32>
  tt.return %d : tensor<32x128xf32>
}

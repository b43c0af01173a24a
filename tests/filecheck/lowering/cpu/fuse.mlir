// RUN: xdsl-opt -f ttir %s -p 'cpu-fuse' | filecheck %s

// CHECK-LABEL: @apart
// CHECK-NEXT:  cpu.loop (%[[I:.*]] < 64) do {
// CHECK:         %[[ROW:.*]] = cpu.load %x[%[[I]]]
// CHECK-NEXT:    %[[NEGATIVE:.*]] = arith.negf %[[ROW]] : f32
// CHECK-NOT:     cpu.loop
// CHECK:         cpu.store %y[%[[I]], %{{.*}}] with %[[NEGATIVE]]
tt.func @apart(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>) attributes {cpu.storages = array<i64: 0, 1>} {
  %from = tts.view %x[0] strides: [1] : !tt.ptr<f32> -> !tts.view<tensor<64xf32>>
  %row = tts.read %from : !tts.view<tensor<64xf32>>
  %negative = arith.negf %row : tensor<64xf32>
  %to = tts.view %y[1] strides: [1] : !tt.ptr<f32> -> !tts.view<tensor<64xf32>>
  tts.write %to, %negative : !tts.view<tensor<64xf32>>
  tt.return
}

// All of a load comes before the store that may reach it.
// CHECK-LABEL: @overlapping
// CHECK:       cpu.load
// CHECK:       cpu.loop
// CHECK:       cpu.store
tt.func @overlapping(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>) {
  %from = tts.view %x[0] strides: [1] : !tt.ptr<f32> -> !tts.view<tensor<64xf32>>
  %row = tts.read %from : !tts.view<tensor<64xf32>>
  %negative = arith.negf %row : tensor<64xf32>
  %to = tts.view %y[1] strides: [1] : !tt.ptr<f32> -> !tts.view<tensor<64xf32>>
  tts.write %to, %negative : !tts.view<tensor<64xf32>>
  tt.return
}

// CHECK-LABEL: @two_sums
// CHECK:       cpu.loop
// CHECK-NEXT:    arith.constant
// CHECK-NEXT:    cpu.load
// CHECK-NEXT:    cpu.reduce
// CHECK-NOT:     cpu.loop
// CHECK:         cpu.reduce
// CHECK:       arith.negf
tt.func @two_sums(%x: !tt.ptr<f32>) -> (f32, f32) {
  %from = tts.view %x[0] strides: [1] : !tt.ptr<f32> -> !tts.view<tensor<64xf32>>
  %row = tts.read %from : !tts.view<tensor<64xf32>>
  %sum = "tt.reduce"(%row) <{axis = 0 : i32}> ({
  ^bb0(%l: f32, %r: f32):
    %both = arith.addf %l, %r : f32
    tt.reduce.return %both : f32
  }) : (tensor<64xf32>) -> f32
  %negative = arith.negf %sum : f32
  %squares = arith.mulf %row, %row : tensor<64xf32>
  %other = "tt.reduce"(%squares) <{axis = 0 : i32}> ({
  ^bb0(%l: f32, %r: f32):
    %both = arith.addf %l, %r : f32
    tt.reduce.return %both : f32
  }) : (tensor<64xf32>) -> f32
  tt.return %negative, %other : f32, f32
}

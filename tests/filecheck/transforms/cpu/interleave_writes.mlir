// RUN: xdsl-opt -f ttir %s -p 'cpu-interleave-writes' | filecheck %s

// CHECK-LABEL: @pairs
// CHECK-NEXT:  %[[VIEW:.*]] = tts.view %p[0] strides: [2, 1]
// CHECK-NEXT:  %[[PAIRS:.*]] = tt.join %even, %odd
// CHECK-NEXT:  tts.write %[[VIEW]], %[[PAIRS]]
// CHECK-NEXT:  tt.return
tt.func @pairs(%p: !tt.ptr<f32>, %even: tensor<16xf32>, %odd: tensor<16xf32>) {
  %first = tts.view %p[0] strides: [2] : !tt.ptr<f32> -> !tts.view<tensor<16xf32>>
  %second = tts.view %p[1] strides: [2] : !tt.ptr<f32> -> !tts.view<tensor<16xf32>>
  tts.write %second, %odd : !tts.view<tensor<16xf32>>
  tts.write %first, %even : !tts.view<tensor<16xf32>>
  tt.return
}

// CHECK-LABEL: @read_between
// CHECK-NOT:   tt.join
tt.func @read_between(%p: !tt.ptr<f32>, %even: tensor<16xf32>) {
  %first = tts.view %p[0] strides: [2] : !tt.ptr<f32> -> !tts.view<tensor<16xf32>>
  %second = tts.view %p[1] strides: [2] : !tt.ptr<f32> -> !tts.view<tensor<16xf32>>
  tts.write %first, %even : !tts.view<tensor<16xf32>>
  %again = tts.read %first : !tts.view<tensor<16xf32>>
  tts.write %second, %again : !tts.view<tensor<16xf32>>
  tt.return
}

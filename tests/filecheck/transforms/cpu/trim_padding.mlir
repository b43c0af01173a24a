// RUN: xdsl-opt -f ttir %s -p 'cpu-trim-padding' | filecheck %s

// The padding is exp(%other), and there are 1024 - %n of it.
// CHECK:      %[[PADDING:.*]] = math.exp %other : f32
// CHECK:      %[[LIVE:.*]] = arith.select %{{.*}}, %power, %{{.*}} : tensor<1024xi1>, tensor<1024xf32>
// CHECK-NEXT: "tt.reduce"(%[[LIVE]])
// CHECK:      arith.subi %{{.*}}, %n : index
// CHECK:      arith.mulf %[[PADDING]], %{{.*}} : f32
tt.func @padded(%x: !tt.ptr<f32>, %n: index, %other: f32) -> f32 {
  %view = tts.view %x[0] strides: [1] upper: [%n] : !tt.ptr<f32> -> !tts.view<tensor<1024xf32>>
  %row = tts.read %view, %other : !tts.view<tensor<1024xf32>>, f32
  %power = math.exp %row : tensor<1024xf32>
  %sum = "tt.reduce"(%power) <{axis = 0 : i32}> ({
  ^bb0(%l: f32, %r: f32):
    %both = arith.addf %l, %r : f32
    tt.reduce.return %both : f32
  }) : (tensor<1024xf32>) -> f32
  tt.return %sum : f32
}

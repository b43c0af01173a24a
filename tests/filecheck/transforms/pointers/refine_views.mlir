// RUN: tilewright-opt %s --tts-refine-views | filecheck %s

// CHECK-LABEL: @stride_and_interval
// CHECK-NOT:     tensor<4xi64>
// CHECK:         tts.view %p[8] strides: [2] upper: [%{{.*}}] : !tt.ptr<f32>
tt.func @stride_and_interval(%p: !tt.ptr<f32>, %n: i32) -> tensor<4xf32> {
  %range = tt.make_range {start = 4 : i32, end = 8 : i32} : tensor<4xi32>
  %bound = tt.splat %n : i32 -> tensor<4xi32>
  %mask = arith.cmpi slt, %range, %bound : tensor<4xi32>
  %wide = arith.extsi %range : tensor<4xi32> to tensor<4xi64>
  %offsets = arith.addi %wide, %wide : tensor<4xi64>
  %view = tts.view %p[0] strides: [0] indices(%offsets : tensor<4xi64>) masks(%mask : tensor<4xi1>) : !tt.ptr<f32> -> !tts.view<tensor<4xf32>>
  %tile = tts.read %view : !tts.view<tensor<4xf32>>
  tt.return %tile : tensor<4xf32>
}

// CHECK-LABEL: @nothing_known
// CHECK-NEXT:    tts.view %p[0] strides: [0] indices(%offsets : tensor<4xi64>) :
tt.func @nothing_known(%p: !tt.ptr<f32>, %offsets: tensor<4xi64>) -> tensor<4xf32> {
  %view = tts.view %p[0] strides: [0] indices(%offsets : tensor<4xi64>) : !tt.ptr<f32> -> !tts.view<tensor<4xf32>>
  %tile = tts.read %view : !tts.view<tensor<4xf32>>
  tt.return %tile : tensor<4xf32>
}

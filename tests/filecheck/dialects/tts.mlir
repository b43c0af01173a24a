// RUN: xdsl-opt -f ttir %s | filecheck %s
// RUN: xdsl-opt -f ttir %s --print-op-generic | xdsl-opt -f ttir | filecheck %s

// CHECK-LABEL: @views
tt.func @views(%p: !tt.ptr<f32>, %n: index, %rows: tensor<4x1xi32>, %live: tensor<4x8xi1>, %z: f32, %at: i64) {
  // CHECK-NEXT: %v = tts.view %p[%n] strides: [%n, -1] lower: [0, %n] upper: [3, 8] indices(%rows : tensor<4x1xi32>) masks(%live : tensor<4x8xi1>) runs: [0] : !tt.ptr<f32> -> !tts.view<tensor<4x8xf32>>
  %v = tts.view %p[%n] strides: [%n, -1] lower: [0, %n] upper: [3, 8] indices(%rows : tensor<4x1xi32>) masks(%live : tensor<4x8xi1>) runs: [0] : !tt.ptr<f32> -> !tts.view<tensor<4x8xf32>>
  // CHECK-NEXT: %x = tts.read %v, %z : !tts.view<tensor<4x8xf32>>, f32
  %x = tts.read %v, %z : !tts.view<tensor<4x8xf32>>, f32
  // CHECK-NEXT: %y = tts.read %v, %x {isVolatile = true} : !tts.view<tensor<4x8xf32>>
  %y = tts.read %v, %x {isVolatile = true} : !tts.view<tensor<4x8xf32>>
  // CHECK-NEXT: tts.write %v, %y : !tts.view<tensor<4x8xf32>>
  tts.write %v, %y : !tts.view<tensor<4x8xf32>>
  // CHECK-NEXT: %raw = tts.view [0] indices(%at : i64) : !tts.view<f32>
  %raw = tts.view [0] indices(%at : i64) : !tts.view<f32>
  // CHECK-NEXT: %old = tts.atomic_rmw fadd, %raw, %z : !tts.view<f32>
  %old = tts.atomic_rmw fadd, %raw, %z : !tts.view<f32>
  // CHECK-NEXT: %seen = tts.atomic_cas %raw, %old, %z : !tts.view<f32>
  %seen = tts.atomic_cas %raw, %old, %z : !tts.view<f32>
  tt.return
}

// CHECK-LABEL: @structured
tt.func @structured(%p: !tt.ptr<f32>, %n: index, %rows: tensor<4xi32>, %live: tensor<4xi1>, %z: f32) {
  // CHECK-NEXT: %t = tts.make_tptr %p to sizes: [4, 8], strides: [%n, 1], offsets: [%n, 0], shape: [0, %n], order: [] : <f32> to tensor<4x8x!tt.ptr<f32>>
  %t = tts.make_tptr %p to sizes: [4, 8], strides: [%n, 1], offsets: [%n, 0], shape: [0, %n], order: [] : <f32> to tensor<4x8x!tt.ptr<f32>>
  // CHECK-NEXT: %g = tts.make_gather_scatter_tptr %p to sizes: [4, 8] gather_scatter_dim: 0 gather_scatter_offset: %rows gather_scatter_mask: %live, strides: [%n, 1], offsets: [0, 0] : tensor<4xi32> tensor<4xi1> <f32> to !tt.ptr<tensor<4x8xf32>>
  %g = tts.make_gather_scatter_tptr %p to sizes: [4, 8] gather_scatter_dim: 0 gather_scatter_offset: %rows gather_scatter_mask: %live, strides: [%n, 1], offsets: [0, 0] : tensor<4xi32> tensor<4xi1> <f32> to !tt.ptr<tensor<4x8xf32>>
  // CHECK-NEXT: %x = "tts.load"(%t, %n, %z) <{operandSegmentSizes = array<i32: 1, 1, 1>, static_mask_dims = array<i64: -9223372036854775808, 8>}>
  %x = "tts.load"(%t, %n, %z) <{operandSegmentSizes = array<i32: 1, 1, 1>, static_mask_dims = array<i64: -9223372036854775808, 8>}> : (tensor<4x8x!tt.ptr<f32>>, index, f32) -> tensor<4x8xf32>
  // CHECK-NEXT: "tts.store"(%g, %x) <{static_mask_dims = array<i64>}>
  "tts.store"(%g, %x) <{static_mask_dims = array<i64>}> : (!tt.ptr<tensor<4x8xf32>>, tensor<4x8xf32>) -> ()
  // CHECK-NEXT: %y = tts.gather %p[%rows] mask = %live default = %z : (<f32>, tensor<4xi32>) -> tensor<4xf32>
  %y = tts.gather %p[%rows] mask = %live default = %z : (<f32>, tensor<4xi32>) -> tensor<4xf32>
  // CHECK-NEXT: tts.scatter %y into %p[%rows] mask = %live : tensor<4xf32> into (<f32>, tensor<4xi32>)
  tts.scatter %y into %p[%rows] mask = %live : tensor<4xf32> into (<f32>, tensor<4xi32>)
  // CHECK-NEXT: "tts.get_structured_state"(%rows) <{resultSegmentSizes = array<i32: 1, 1, 1>}>
  %state:3 = "tts.get_structured_state"(%rows) <{resultSegmentSizes = array<i32: 1, 1, 1>}> : (tensor<4xi32>) -> (tensor<4xi32>, index, index)
  tt.return
}

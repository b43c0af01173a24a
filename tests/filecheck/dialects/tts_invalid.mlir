// RUN: not tilewright-opt %s --split-input-file 2>&1 | filecheck %s

tt.func @f(%p: !tt.ptr<f32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: 'tts.view' needs 1 strides
  %r = tts.view %p[0] strides: [1, 1] : !tt.ptr<f32> -> !tts.view<tensor<4xf32>>
  tt.return
}
// -----
tt.func @f(%p: !tt.ptr<f32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: 'tts.view' the bounds must lie in order within the tile
  %r = tts.view %p[0] strides: [1] lower: [3] upper: [2] : !tt.ptr<f32> -> !tts.view<tensor<4xf32>>
  tt.return
}
// -----
tt.func @f(%q: !tt.ptr<i32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: 'tts.view' the base must point to elements
  %r = tts.view %q[0] strides: [1] : !tt.ptr<i32> -> !tts.view<tensor<4xf32>>
  tt.return
}
// -----
tt.func @f(%p: !tt.ptr<f32>, %ns: tensor<4xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: 'tts.view' indices and masks must broadcast to the tile
  %r = tts.view %p[0] strides: [1] indices(%ns : tensor<4xi32>) : !tt.ptr<f32> -> !tts.view<tensor<8xf32>>
  tt.return
}
// -----
tt.func @f(%p: !tt.ptr<f32>, %zs: tensor<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: 'tts.view' indices must be integers
  %r = tts.view %p[0] strides: [1] indices(%zs : tensor<4xf32>) : !tt.ptr<f32> -> !tts.view<tensor<4xf32>>
  tt.return
}
// -----
tt.func @f(%p: !tt.ptr<f32>, %ns: tensor<4xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: 'tts.view' masks must be i1
  %r = tts.view %p[0] strides: [1] masks(%ns : tensor<4xi32>) : !tt.ptr<f32> -> !tts.view<tensor<4xf32>>
  tt.return
}
// -----
tt.func @f(%n: i32, %view: !tts.view<tensor<4xf32>>) {
  // CHECK: :[[# @LINE + 1]]:3: error: 'tts.read' `other` must be a tile or an element
  %r = tts.read %view, %n : !tts.view<tensor<4xf32>>, i32
  tt.return
}
// -----
tt.func @f(%zs: tensor<4xf32>, %view: !tts.view<tensor<4xf32>>) {
  // CHECK: :[[# @LINE + 1]]:3: error: 'tts.atomic_rmw' cannot apply 'and' to tensor<4xf32>
  %r = tts.atomic_rmw and, %view, %zs : !tts.view<tensor<4xf32>>
  tt.return
}
// -----
tt.func @f(%p: !tt.ptr<f32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: 'tts.make_tptr' the result must point to the base's elements, in a tile of the stated sizes
  %r = tts.make_tptr %p to sizes: [8], strides: [1], offsets: [0], shape: [0], order: [] : <f32> to tensor<4x!tt.ptr<f32>>
  tt.return
}
// -----
tt.func @f(%p: !tt.ptr<f32>, %zs: tensor<4xf32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: 'tts.gather' the offsets must be integers
  %r = tts.gather %p[%zs] : (<f32>, tensor<4xf32>) -> tensor<4xf32>
  tt.return
}
// -----
tt.func @f(%p: !tt.ptr<f32>, %ns: tensor<4xi32>) {
  // CHECK: :[[# @LINE + 1]]:3: error: 'tts.scatter' the value must be tensor<4xf32>, not tensor<4xi32>
  tts.scatter %ns into %p[%ns] : tensor<4xi32> into (<f32>, tensor<4xi32>)
  tt.return
}

// RUN: tilewright-opt %s --tts-memory-to-memref --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: tt.func @read(%p: memref<*xf32>, %start: index)
// CHECK:         %[[BUFFER:.*]] = memref.alloc() : memref<4xf32>
// CHECK-NEXT:    %[[WINDOW:.*]] = memref.reinterpret_cast %{{.*}} to offset: [%start], sizes: [4], strides: [1]
// CHECK-NEXT:    "memref.copy"(%[[WINDOW]], %[[BUFFER]])
// CHECK-NEXT:    %tile = bufferization.to_tensor %[[BUFFER]] restrict writable
// CHECK-NEXT:    arith.addf %tile, %tile : tensor<4xf32>
tt.func @read(%p: !tt.ptr<f32>, %start: index) -> tensor<4xf32> {
  %view = tts.view %p[%start] strides: [1] : !tt.ptr<f32> -> !tts.view<tensor<4xf32>>
  %tile = tts.read %view : !tts.view<tensor<4xf32>>
  %twice = arith.addf %tile, %tile : tensor<4xf32>
  tt.return %twice : tensor<4xf32>
}

// -----

// CHECK-LABEL: @through_a_branch(%p: memref<*xf32>) -> memref<*xf32>
// CHECK:         cf.br ^next(%{{.*}} : memref<f32>)
// CHECK:         tt.return %{{.*}} : memref<*xf32>
tt.func @through_a_branch(%p: !tt.ptr<f32>) -> !tt.ptr<f32> {
  cf.br ^next(%p : !tt.ptr<f32>)
^next(%q: !tt.ptr<f32>):
  tt.return %q : !tt.ptr<f32>
}

// -----

tt.func @not_split(%p: !tt.ptr<f32>) -> f32 {
  // expected-error @below {{run tt-inline, tt-raise-pointers and tt-split-pointers first}}
  %x = tt.load %p : !tt.ptr<f32>
  tt.return %x : f32
}

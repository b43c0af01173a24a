// RUN: xdsl-opt -f ttir %s -p 'cpu-fuse,cpu-plan-arena' | filecheck %s

// CHECK-LABEL: @in_place
// CHECK-SAME:  cpu.arena_size
// CHECK:       scf.for {{.*}} -> (tensor<64xf32, #cpu.arena<0>>)
// CHECK-NEXT:    cpu.loop {{.*}} : tensor<64xf32, #cpu.arena<0>>
// CHECK-NOT:     cpu.copy
tt.func @in_place(%x: f32, %first: index, %end: index) {
  %start = tt.splat %x : f32 -> tensor<64xf32>
  %last = scf.for %at = %first to %end step %first iter_args(%held = %start) -> (tensor<64xf32>) {
    %next = arith.mulf %held, %held : tensor<64xf32>
    scf.yield %next : tensor<64xf32>
  }
  tt.return
}

// CHECK-LABEL:   @swapped
// CHECK-COUNT-4: cpu.copy
tt.func @swapped(%x: f32, %first: index, %end: index) {
  %start = tt.splat %x : f32 -> tensor<64xf32>
  %both:2 = scf.for %at = %first to %end step %first iter_args(%a = %start, %b = %start) -> (tensor<64xf32>, tensor<64xf32>) {
    scf.yield %b, %a : tensor<64xf32>, tensor<64xf32>
  }
  tt.return
}

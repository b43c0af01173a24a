// RUN: xdsl-opt -f ttir %s -p 'cpu-outline{most_loops=1}' | filecheck %s
// RUN: xdsl-opt -f ttir %s -p 'cpu-outline{most_loops=1}' -t llvm-ir | filecheck %s --check-prefix=LLVM

// CHECK-COUNT-2: {outlined}
// LLVM-COUNT-2:  call fastcc i32 @loop.0(
// LLVM-NOT:      @loop.1
tt.func public @alike(%p: !tt.ptr<f32>, %q: !tt.ptr<f32>, %x: f32) {
  cpu.loop (%i < 64) do {
    cpu.store %p[%i] with %x
  }
  cpu.loop (%j < 64) do {
    cpu.store %q[%j] with %x
  }
  tt.return
}

// RUN: xdsl-opt -f ttir %s -p 'cpu-insert-polls' | filecheck %s

// CHECK: cpu.work
// CHECK: scf.for
// CHECK:   cpu.poll {work = 1{{[0-9][0-9][0-9]}} : i64}
tt.func @long(%p: !tt.ptr<f32>, %x: f32, %first: index, %end: index) {
  scf.for %at = %first to %end step %first {
    cpu.loop (%i < 1024) do {
      cpu.store %p[%i] with %x
    }
  }
  tt.return
}

// RUN: xdsl-opt -f ttir %s -p 'cpu-expand-atomics' | filecheck %s

// CHECK: scf.while
// CHECK:   arith.addf {{.*}} : f32
// CHECK:   cpu.atomic_cas %p[]
tt.func @narrow(%p: !tt.ptr<bf16>, %x: bf16) {
  %old = cpu.atomic_rmw %p[] with %x {kind = "fadd"} : bf16
  tt.return
}

// RUN: xdsl-opt -f ttir %s -p 'cpu-assume-storages,cpu-lock-atomics' | filecheck %s

// CHECK-LABEL: @rows
// CHECK:       cpu.lock %p[%j]
// CHECK:       %old = cpu.load %p[%j]
// CHECK-NEXT:  %[[SUM:.*]] = arith.addf %old, %x
// CHECK-NEXT:  cpu.store %p[%j] with %[[SUM]]
// CHECK-NEXT:  cpu.unlock %p[%j]
tt.func @rows(%p: !tt.ptr<f32>, %x: f32) {
  cpu.loop (%j < 64) do {
    %old = cpu.atomic_rmw %p[%j] with %x {kind = "fadd"} : f32
  }
  tt.return
}

// An exchange takes no lock.
// CHECK-LABEL: @mixed
// CHECK-NOT:   cpu.lock
tt.func @mixed(%p: !tt.ptr<f32>, %x: f32) {
  cpu.loop (%j < 64) do {
    %old = cpu.atomic_rmw %p[%j] with %x {kind = "fadd"} : f32
  }
  %last = cpu.atomic_rmw %p[] with %x {kind = "exch"} : f32
  tt.return
}

// A kernel that polls has fences. On Armv8.0, taking a lock does not order the stores around it.
// CHECK-LABEL: @polled
// CHECK:       cpu.store %data[]
// CHECK-NEXT:  cpu.fence
// CHECK-NEXT:  cpu.loop
// CHECK-NEXT:  cpu.lock
tt.func @polled(%p: !tt.ptr<i32>, %data: !tt.ptr<i32>, %x: i32) {
  cpu.store %data[] with %x
  cpu.loop (%j < 64) do {
    %old = cpu.atomic_rmw %p[%j] with %x {kind = "add"} : i32
  }
  cpu.fence
  tt.return
}

// CHECK-LABEL: @flat
// CHECK:       cpu.lock %p[%column] {keeps}
// CHECK-NOT:   cpu.unlock
tt.func @flat(%p: !tt.ptr<f32>, %x: f32, %n: index) {
  cpu.loop (%j < 64) do {
    %column = arith.remui %j, %n : index
    %old = cpu.atomic_rmw %p[%column] with %x {kind = "fadd"} : f32
  }
  tt.return
}

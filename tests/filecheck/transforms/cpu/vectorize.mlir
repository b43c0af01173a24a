// RUN: xdsl-opt -f ttir %s -p 'cpu-vectorize{lanes=8}' | filecheck %s

// The division and the load of the row's number run once for each segment.
// CHECK-LABEL: @flat_embedding
// CHECK:       cpu.loop (%i < 1024) {lanes = array<i64: 8>} do {
// CHECK:         %row = arith.divui %i, %width
// CHECK:         %id = cpu.load %ids[%row]
// CHECK:         cpu.segment %{{.*}} do {
// CHECK-NEXT:      %[[COLUMNS:.*]] = cpu.ramp %column by [1]
// CHECK-NEXT:      cpu.load %table[%id * 768, %[[COLUMNS]]]
tt.func @flat_embedding(%ids: !tt.ptr<i64>, %table: !tt.ptr<f32>, %out: !tt.ptr<f32>, %width: index, %none: i64, %zero: f32) {
  cpu.loop (%i < 1024) do {
    %row = arith.divui %i, %width : index
    %column = arith.remui %i, %width : index
    %id = cpu.load %ids[%row] with %none : i64
    %x = cpu.load %table[%id * 768, %column] with %zero : f32
    cpu.store %out[%i] with %x
  }
  tt.return
}

// CHECK-LABEL: @short_axes
// CHECK:       {lanes = array<i64: 4, 2>}
// CHECK:       cpu.ramp %i by [1, 0]
tt.func @short_axes(%p: !tt.ptr<f32>, %x: f32) {
  cpu.loop (%i < 64, %j < 2) do {
    cpu.store %p[%i, %j * 64] with %x
  }
  tt.return
}

// CHECK-LABEL: @one_by_one
// CHECK-NOT:   cpu.segment
tt.func @one_by_one(%p: !tt.ptr<i32>, %x: i32) {
  cpu.loop (%i < 64) do {
    %old = cpu.atomic_rmw %p[%i] with %x {kind = "max"} : i32
  }
  tt.return
}

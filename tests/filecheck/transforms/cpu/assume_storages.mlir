// RUN: xdsl-opt -f ttir %s -p 'cpu-assume-storages' | filecheck %s
// RUN: xdsl-opt -f ttir %s -p 'cpu-assume-storages{shared=0,0}' | filecheck %s --check-prefix=SHARED

// CHECK:  cpu.storages = array<i64: 0, 1>
// SHARED: cpu.storages = array<i64: 0, 0>
tt.func @two(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>) {
  tt.return
}

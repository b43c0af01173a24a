// RUN: xdsl-opt -f ttir %s -p 'cpu-coalesce-loops' | filecheck %s

// CHECK:      cpu.loop (%k < 256) do {
// CHECK-NEXT:   cpu.store %p[%k]
// CHECK:      cpu.loop (%row < 64, %column < 4) do {
tt.func @dense_and_padded(%p: !tt.ptr<f32>, %x: f32) {
  cpu.loop (%i < 8, %j < 8, %k < 4) do {
    cpu.store %p[%i * 32, %j * 4, %k] with %x
  }
  cpu.loop (%row < 64, %column < 4) do {
    cpu.store %p[%row * 5, %column] with %x
  }
  tt.return
}

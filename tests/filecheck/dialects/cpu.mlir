// RUN: xdsl-opt -f ttir %s | xdsl-opt -f ttir --print-op-generic | xdsl-opt -f ttir | filecheck %s

tt.func @programs(%position: index) {
  // CHECK: %first, %end = cpu.programs : index, index
  %first, %end = cpu.programs : index, index
  // CHECK: %x, %y, %z = cpu.program %first {order = array<i64: 1, 0, 2>} : i32, i32, i32
  %x, %y, %z = cpu.program %first {order = array<i64: 1, 0, 2>} : i32, i32, i32
  // CHECK: %step = cpu.forecast %position : index
  %step = cpu.forecast %position : index
  // CHECK: cpu.poll {work = 64 : i64}
  cpu.poll {work = 64 : i64}
  // CHECK: cpu.wait %trips, %trips
  %trips = arith.constant 3 : i64
  cpu.wait %trips, %trips
  // CHECK: cpu.fence
  cpu.fence
  tt.return
}

tt.func @accesses(%p: !tt.ptr<f32>, %i: index, %j: i32, %on: i1, %x: f32) {
  // CHECK: %loaded = cpu.load %p[%i * 64, %j] if %on with %x : f32
  %loaded = cpu.load %p[%i * 64, %j] if %on with %x : f32
  // CHECK: cpu.store %p[%i * -1] with %x
  cpu.store %p[%i * -1] with %x
  // CHECK: %old = cpu.atomic_rmw %p[%i] with %x {kind = "fadd"} : f32
  %old = cpu.atomic_rmw %p[%i] with %x {kind = "fadd"} : f32
  // CHECK: %found = cpu.atomic_cas %p[] with %old, %x : f32
  %found = cpu.atomic_cas %p[] with %old, %x : f32
  // CHECK: cpu.lock %p[%i]
  cpu.lock %p[%i]
  // CHECK: cpu.unlock %p[%i]
  cpu.unlock %p[%i]
  // CHECK: cpu.prefetch %p[%i] if %on
  cpu.prefetch %p[%i] if %on
  tt.return
}

tt.func @loops(%tile: tensor<4x64xf32>, %n: index) {
  // CHECK: %scanned, %sums = cpu.loop (%i < 4, %j < %n of 64) outs(%a = %tile, %b) {lanes = array<i64: 1, 8>} : tensor<4x64xf32>, tensor<4xf32> do {
  %scanned, %sums = cpu.loop (%i < 4, %j < %n of 64) outs(%a = %tile, %b) {lanes = array<i64: 1, 8>} : tensor<4x64xf32>, tensor<4xf32> do {
    // CHECK: cpu.segment %n do {
    cpu.segment %n do {
      // CHECK: %columns = cpu.ramp %j by [1]
      %columns = cpu.ramp %j by [1]
      // CHECK: %x = cpu.get %tile[%i * 64, %columns] : f32
      %x = cpu.get %tile[%i * 64, %columns] : f32
      // CHECK: %total = cpu.scan %x : f32 do {
      %total = cpu.scan %x : f32 do {
      ^bb0(%earlier: f32, %later: f32):
        // CHECK: cpu.yield %later
        cpu.yield %later
      }
      // CHECK: cpu.set %a[%i * 64, %columns] with %total
      cpu.set %a[%i * 64, %columns] with %total
      // CHECK: cpu.reduce %x, %b do {
      cpu.reduce %x, %b do {
      ^bb0(%left: f32, %right: f32):
        cpu.yield %left
      }
    }
  }
  tt.return
}

tt.func @tiles(%a: tensor<8x8xf32>, %n: index) {
  // CHECK: %turned = cpu.transpose %a {block = 8 : i64, order = array<i64: 1, 0>, shape = array<i64: 8, 8>} : tensor<8x8xf32>
  %turned = cpu.transpose %a {block = 8 : i64, order = array<i64: 1, 0>, shape = array<i64: 8, 8>} : tensor<8x8xf32>
  // CHECK: %kept, %is_new = cpu.memoize %n {slots = 4 : i64} : tensor<8x8xf32>, i1 do {
  %kept, %is_new = cpu.memoize %n {slots = 4 : i64} : tensor<8x8xf32>, i1 do {
    cpu.yield %turned
  }
  // CHECK: %product = cpu.matmul %a, %kept, %n, %n {block = array<i64: 8, 8>, kernel = "f32", panel = 8 : i64} : tensor<8x8xf32>
  %product = cpu.matmul %a, %kept, %n, %n {block = array<i64: 8, 8>, kernel = "f32", panel = 8 : i64} : tensor<8x8xf32>
  // CHECK: %flat = cpu.copy %product : tensor<64xf32, #cpu.arena<320>>
  %flat = cpu.copy %product : tensor<64xf32, #cpu.arena<320>>
  tt.return
}

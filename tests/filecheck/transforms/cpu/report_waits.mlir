// RUN: xdsl-opt -f ttir %s -p 'cpu-report-waits' | filecheck %s

// CHECK-LABEL: @lock
// CHECK: } do {
// CHECK:   %[[TRIPS:.*]] = arith.addi
// CHECK:   %[[IDLE:.*]] = arith.addi
// CHECK:   cpu.wait %[[TRIPS]], %[[IDLE]]
tt.func @lock(%p: !tt.ptr<i32>, %zero: i32, %one: i32) {
  %lock = tts.view %p[0] strides: [] : !tt.ptr<i32> -> !tts.view<i32>
  scf.while : () -> () {
    %old = tts.atomic_cas %lock, %zero, %one : !tts.view<i32>
    %held = arith.cmpi ne, %old, %zero : i32
    scf.condition(%held)
  } do {
    scf.yield
  }
  tt.return
}

// A loop that takes tickets is never idle.
// CHECK-LABEL: @tickets
// CHECK: %[[ZERO:.*]] = arith.constant 0 : i64
// CHECK: cpu.wait %{{.*}}, %[[ZERO]]
tt.func @tickets(%p: !tt.ptr<i32>, %step: i32, %end: i32) {
  %counter = tts.view %p[0] strides: [] : !tt.ptr<i32> -> !tts.view<i32>
  scf.while : () -> () {
    %ticket = tts.atomic_rmw add, %counter, %step : !tts.view<i32>
    %more = arith.cmpi slt, %ticket, %end : i32
    scf.condition(%more)
  } do {
    scf.yield
  }
  tt.return
}

// CHECK-LABEL: @counting
// CHECK-NOT: cpu.wait
tt.func @counting(%first: i32, %end: i32) {
  %last = scf.while (%i = %first) : (i32) -> i32 {
    %more = arith.cmpi slt, %i, %end : i32
    scf.condition(%more) %i : i32
  } do {
  ^bb0(%j: i32):
    %next = arith.addi %j, %first : i32
    scf.yield %next : i32
  }
  tt.return
}

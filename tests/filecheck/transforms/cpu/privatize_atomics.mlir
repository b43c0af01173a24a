// RUN: xdsl-opt -f ttir %s -p 'cpu-grid-loop,cpu-privatize-atomics' | filecheck %s

// The second addition moves with the program, so the first must reach memory whenever it does.
// CHECK:      scf.for {{.*}} iter_args
// CHECK:        scf.if
// CHECK-NEXT:     tts.view %total
// CHECK-NEXT:     tts.atomic_rmw add
// CHECK:        scf.if
// CHECK-NEXT:     tts.view %flags
// CHECK-NEXT:     tts.atomic_rmw add
// CHECK:        scf.yield
// CHECK:      tts.view %total
// CHECK:      tts.view %flags
tt.func @publish(%total: !tt.ptr<i32>, %flags: !tt.ptr<i32>, %n: i32) {
  %id = tt.get_program_id x : i32
  %own = arith.index_cast %id : i32 to index
  %first = tts.view %total[0] : !tt.ptr<i32> -> !tts.view<i32>
  %0 = tts.atomic_rmw add, %first, %n : !tts.view<i32>
  %second = tts.view %flags[%own] : !tt.ptr<i32> -> !tts.view<i32>
  %1 = tts.atomic_rmw add, %second, %n : !tts.view<i32>
  tt.return
}

// RUN: xdsl-opt -f ttir %s -p 'cpu-batch-tiny-programs' | filecheck %s

// CHECK: auto_blockify_size = 128
// CHECK: tt.store {{.*}} : tensor<128x!tt.ptr<i32>>
tt.func @one_each(%out: !tt.ptr<i32>) {
  %id = tt.get_program_id x : i32
  %place = tt.addptr %out, %id : !tt.ptr<i32>, i32
  tt.store %place, %id : !tt.ptr<i32>
  tt.return
}

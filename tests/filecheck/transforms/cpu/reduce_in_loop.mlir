// RUN: xdsl-opt -f ttir %s -p 'cpu-reduce-in-loop' | filecheck %s

// CHECK:      scf.for {{.*}} -> (tensor<8xi32>)
// CHECK-NEXT:   "tt.reduce"(%term) <{axis = 0 : i32}>
// CHECK:        scf.yield
// CHECK-NOT:  tt.reduce
tt.func @peaks(%start: tensor<4x8xi32>, %term: tensor<4x8xi32>, %first: index, %end: index) -> tensor<8xi32> {
  %peaks = scf.for %at = %first to %end step %first iter_args(%held = %start) -> (tensor<4x8xi32>) {
    %peak = arith.maxsi %held, %term : tensor<4x8xi32>
    scf.yield %peak : tensor<4x8xi32>
  }
  %all = "tt.reduce"(%peaks) <{axis = 0 : i32}> ({
  ^bb0(%l: i32, %r: i32):
    %both = arith.maxsi %l, %r : i32
    tt.reduce.return %both : i32
  }) : (tensor<4x8xi32>) -> tensor<8xi32>
  tt.return %all : tensor<8xi32>
}

// RUN: xdsl-opt -f ttir %s -p 'cpu-fuse,cpu-vectorize,cpu-divide-in-floats' | filecheck %s

// CHECK:      cpu.segment
// CHECK:      %[[RATIO:.*]] = arith.divf {{.*}} : f64
// CHECK-NEXT: %[[QUOTIENT:.*]] = arith.fptosi %[[RATIO]] : f64 to i32
// CHECK:      arith.remsi %[[QUOTIENT]]
tt.func @quotients(%x: tensor<64xi32>, %d: tensor<64xi32>) -> tensor<64xi32> {
  %sevens = arith.constant dense<7> : tensor<64xi32>
  %q = arith.divsi %x, %d : tensor<64xi32>
  %r = arith.remsi %q, %sevens : tensor<64xi32>
  tt.return %r : tensor<64xi32>
}

// RUN: xdsl-opt -f ttir %s -p 'cpu-pack-matmuls{lanes=4 registers=32 by_lane=true}' | filecheck %s

// CHECK-LABEL: @singles
// CHECK:       cpu.matmul {{.*}} {block = array<i64: 4, 16>, kernel = "f32"
tt.func @singles(%a: tensor<32x16xf32>, %b: tensor<16x128xf32>, %c: tensor<32x128xf32>) -> tensor<32x128xf32> {
  %d = tt.dot %a, %b, %c : tensor<32x16xf32> * tensor<16x128xf32> -> tensor<32x128xf32>
  tt.return %d : tensor<32x128xf32>
}

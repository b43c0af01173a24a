// RUN: xdsl-opt -f ttir %s -p 'cpu-pack-matmuls{lanes=4 registers=32 dots=smlal,sdot by_lane=true}' | filecheck %s

// CHECK-LABEL: @singles
// CHECK:       cpu.matmul {{.*}} {block = array<i64: 4, 16>, kernel = "f32"
tt.func @singles(%a: tensor<32x16xf32>, %b: tensor<16x128xf32>, %c: tensor<32x128xf32>) -> tensor<32x128xf32> {
  %d = tt.dot %a, %b, %c : tensor<32x16xf32> * tensor<16x128xf32> -> tensor<32x128xf32>
  tt.return %d : tensor<32x128xf32>
}

// CHECK-LABEL: @fours
// CHECK:       tt.trans {{.*}} -> tensor<1x4x16x4xi8>
// CHECK:       cpu.matmul %a, {{.*}} kernel = "sdot"
tt.func @fours(%a: tensor<32x16xi8>, %b: tensor<16x16xi8>, %c: tensor<32x16xi32>) -> tensor<32x16xi32> {
  %d = tt.dot %a, %b, %c : tensor<32x16xi8> * tensor<16x16xi8> -> tensor<32x16xi32>
  tt.return %d : tensor<32x16xi32>
}

// CHECK-LABEL: @too_shallow_for_fours
// CHECK:       cpu.matmul {{.*}} kernel = "smlal"
tt.func @too_shallow_for_fours(%a: tensor<32x2xi8>, %b: tensor<2x16xi8>, %c: tensor<32x16xi32>) -> tensor<32x16xi32> {
  %d = tt.dot %a, %b, %c : tensor<32x2xi8> * tensor<2x16xi8> -> tensor<32x16xi32>
  tt.return %d : tensor<32x16xi32>
}

// RUN: xdsl-opt -f ttir %s -p 'cpu-widen-dots' | filecheck %s

// CHECK-COUNT-2: arith.extf
// CHECK-NEXT:    tt.dot {{.*}} : tensor<32x16xf32> * tensor<16x128xf32>
tt.func @halves(%a: tensor<32x16xf16>, %b: tensor<16x128xf16>, %c: tensor<32x128xf32>) -> tensor<32x128xf32> {
  %d = tt.dot %a, %b, %c : tensor<32x16xf16> * tensor<16x128xf16> -> tensor<32x128xf32>
  tt.return %d : tensor<32x128xf32>
}

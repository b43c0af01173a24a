// RUN: xdsl-opt -f ttir %s -p 'cpu-pack-matmuls{lanes=16 registers=32 dots=dpbf16ps}' | filecheck %s

// CHECK-LABEL: @singles
// CHECK:       %[[PANELS:.*]] = tt.trans {{.*}} -> tensor<2x16x64x1xf32>
// CHECK:       cpu.matmul %a, %[[PANELS]], {{.*}}, %c {block = array<i64: 6, 64>, kernel = "f32", panel = 64 : i64}
tt.func @singles(%a: tensor<32x16xf32>, %b: tensor<16x128xf32>, %c: tensor<32x128xf32>) -> tensor<32x128xf32> {
  %d = tt.dot %a, %b, %c : tensor<32x16xf32> * tensor<16x128xf32> -> tensor<32x128xf32>
  tt.return %d : tensor<32x128xf32>
}

// CHECK-LABEL: @pairs
// CHECK:       tt.trans {{.*}} -> tensor<2x8x64x2xbf16>
// CHECK:       cpu.matmul %a, {{.*}} kernel = "dpbf16ps"
tt.func @pairs(%a: tensor<32x16xbf16>, %b: tensor<16x128xbf16>, %c: tensor<32x128xf32>) -> tensor<32x128xf32> {
  %d = tt.dot %a, %b, %c : tensor<32x16xbf16> * tensor<16x128xbf16> -> tensor<32x128xf32>
  tt.return %d : tensor<32x128xf32>
}

// CHECK-LABEL: @as_it_lies
// CHECK-NOT:   tt.trans
// CHECK:       cpu.matmul %a, %b, {{.*}} transposed}
tt.func @as_it_lies(%a: tensor<8x16xf32>, %b: tensor<8x16xf32>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %turned = tt.trans %a {order = array<i32: 1, 0>} : tensor<8x16xf32> -> tensor<16x8xf32>
  %d = tt.dot %turned, %b, %c : tensor<16x8xf32> * tensor<8x16xf32> -> tensor<16x16xf32>
  tt.return %d : tensor<16x16xf32>
}

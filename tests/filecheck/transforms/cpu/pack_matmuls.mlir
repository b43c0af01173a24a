// RUN: xdsl-opt -f ttir %s -p 'cpu-pack-matmuls{lanes=16 registers=32 dots=dpbf16ps,dpbusd}' | filecheck %s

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

// CHECK-LABEL: @few_rows
// CHECK-NOT:   tt.trans
// CHECK:       cpu.matmul %a, %b, {{.*}} {block = array<i64: 4, 4>, kernel = "f32", panel = 1 : i64}
tt.func @few_rows(%a: tensor<16x64xf32>, %b: tensor<32x64xf32>, %c: tensor<16x32xf32>) -> tensor<16x32xf32> {
  %turned = tt.trans %b {order = array<i32: 1, 0>} : tensor<32x64xf32> -> tensor<64x32xf32>
  %d = tt.dot %a, %turned, %c : tensor<16x64xf32> * tensor<64x32xf32> -> tensor<16x32xf32>
  tt.return %d : tensor<16x32xf32>
}

// CHECK-LABEL: @bytes
// CHECK:       %[[UNSIGNED:.*]] = arith.xori %a
// CHECK:       cpu.matmul %[[UNSIGNED]], {{.*}} kernel = "dpbusd"
tt.func @bytes(%a: tensor<32x16xi8>, %b: tensor<16x64xi8>, %c: tensor<32x64xi32>) -> tensor<32x64xi32> {
  %d = tt.dot %a, %b, %c : tensor<32x16xi8> * tensor<16x64xi8> -> tensor<32x64xi32>
  tt.return %d : tensor<32x64xi32>
}

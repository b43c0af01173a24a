// RUN: xdsl-opt -f ttir %s -p 'cpu-transpose-in-registers{lanes=8}' | filecheck %s

// CHECK: cpu.transpose %x {block = 8 : i64, order = array<i64: 1, 0>, shape = array<i64: 16, 64>}
// CHECK: tt.trans %narrow
tt.func @both(%x: tensor<16x64xf32>, %narrow: tensor<2x64xf32>) -> (tensor<64x16xf32>, tensor<64x2xf32>) {
  %square = tt.trans %x {order = array<i32: 1, 0>} : tensor<16x64xf32> -> tensor<64x16xf32>
  %pairs = tt.trans %narrow {order = array<i32: 1, 0>} : tensor<2x64xf32> -> tensor<64x2xf32>
  tt.return %square, %pairs : tensor<64x16xf32>, tensor<64x2xf32>
}

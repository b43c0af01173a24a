// RUN: xdsl-opt -f ttir %s -p 'cpu-read-repeats-once' | filecheck %s

// CHECK:      tts.view %p[0] strides: [1] : !tt.ptr<i8> -> !tts.view<tensor<32xi8>>
// CHECK:      tt.broadcast {{.*}} -> tensor<32x2xi8>
// CHECK-NEXT: tt.reshape {{.*}} -> tensor<64xi8>
tt.func @nibbles(%p: !tt.ptr<i8>) -> tensor<64xi8> {
  %i = tt.make_range {end = 64 : i32, start = 0 : i32} : tensor<64xi32>
  %twos = arith.constant dense<2> : tensor<64xi32>
  %byte = arith.divsi %i, %twos : tensor<64xi32>
  %view = tts.view %p[0] strides: [0] indices(%byte : tensor<64xi32>) : !tt.ptr<i8> -> !tts.view<tensor<64xi8>>
  %x = tts.read %view : !tts.view<tensor<64xi8>>
  tt.return %x : tensor<64xi8>
}

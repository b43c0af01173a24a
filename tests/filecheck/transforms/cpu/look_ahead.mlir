// RUN: xdsl-opt -f ttir %s -p 'cpu-fuse,cpu-look-ahead' | filecheck %s

// CHECK:      scf.for %i
// CHECK:        %[[NEXT:.*]] = arith.select %{{.*}}, %{{.*}}, %i
// CHECK:        cpu.load %table[%[[NEXT]]]
// CHECK:        cpu.load %table[%i]
// CHECK:        cpu.prefetch %x[
// CHECK-NEXT:   cpu.load %x[
tt.func @pages(%table: !tt.ptr<i32>, %x: !tt.ptr<f32>, %out: !tt.ptr<f32>, %n: index) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  scf.for %i = %zero to %n step %one {
    %entry = tts.view %table[%i] : !tt.ptr<i32> -> !tts.view<i32>
    %page = tts.read %entry : !tts.view<i32>
    %start = arith.index_cast %page : i32 to index
    %from = tts.view %x[%start] strides: [1] : !tt.ptr<f32> -> !tts.view<tensor<256xf32>>
    %row = tts.read %from : !tts.view<tensor<256xf32>>
    %to = tts.view %out[%i] strides: [1] : !tt.ptr<f32> -> !tts.view<tensor<256xf32>>
    tts.write %to, %row : !tts.view<tensor<256xf32>>
  }
  tt.return
}

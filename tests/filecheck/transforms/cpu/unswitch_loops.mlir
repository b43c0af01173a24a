// RUN: xdsl-opt -f ttir %s -p 'cpu-grid-loop,cpu-fuse,cpu-unswitch-loops' | filecheck %s

// CHECK: %[[WHOLE:.*]] = arith.cmpi sle, %{{.*}}, %n
// CHECK: cpu.loop ({{.*}}) switch %[[WHOLE]] do {
// CHECK:   %[[ON:.*]] = arith.ori %[[WHOLE]]
// CHECK:   cpu.load %x[{{.*}}] if %[[ON]]
tt.func @tiles(%x: !tt.ptr<i16>, %out: !tt.ptr<i16>, %n: index) attributes {cpu.storages = array<i64: 0, 1, 2>} {
  %one = arith.constant 1 : index
  scf.for %i = %one to %n step %one {
    %from = tts.view %x[%i] strides: [4096, 1] upper: [8, %n] : !tt.ptr<i16> -> !tts.view<tensor<8x64xi16>>
    %tile = tts.read %from : !tts.view<tensor<8x64xi16>>
    %to = tts.view %out[%i] strides: [64, 1] : !tt.ptr<i16> -> !tts.view<tensor<8x64xi16>>
    tts.write %to, %tile : !tts.view<tensor<8x64xi16>>
  }
  tt.return
}

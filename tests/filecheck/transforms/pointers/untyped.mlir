// RUN: tilewright-opt %s | filecheck %s --check-prefix=READ
// RUN: tilewright-opt %s --tt-raise-pointers | filecheck %s

// READ:      ptr.type_offset f64 : index
// READ-NEXT: ptr.ptr_add %{{.*}}, %size : !ptr.ptr<#tptr.default_memory_space>, index

// CHECK-LABEL: @next_double
// CHECK-NEXT:  %[[BYTES:.*]] = tt.bitcast %p : !tt.ptr<f64> -> !tt.ptr<i8>
// CHECK:       %[[SIZE:.*]] = arith.constant 8 : i64
// CHECK-NEXT:  %[[NEXT:.*]] = tt.addptr %[[BYTES]], %[[SIZE]] : !tt.ptr<i8>, i64
// CHECK-NEXT:  tt.bitcast %[[NEXT]] : !tt.ptr<i8> -> !tt.ptr<f64>
tt.func @next_double(%p: !tt.ptr<f64>, %x: f64) {
  %raw = builtin.unrealized_conversion_cast %p : !tt.ptr<f64> to !ptr.ptr<#tptr.default_memory_space>
  %size = ptr.type_offset f64 : index
  %next = ptr.ptr_add %raw, %size : !ptr.ptr<#tptr.default_memory_space>, index
  %q = builtin.unrealized_conversion_cast %next : !ptr.ptr<#tptr.default_memory_space> to !tt.ptr<f64>
  tt.store %q, %x : !tt.ptr<f64>
  tt.return
}

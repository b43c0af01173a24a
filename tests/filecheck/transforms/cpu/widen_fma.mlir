// RUN: xdsl-opt -f ttir %s -p 'cpu-widen-fma{exact=false}' | filecheck %s --check-prefixes=CHECK,NEAR
// RUN: xdsl-opt -f ttir %s -p 'cpu-widen-fma' | filecheck %s --check-prefixes=CHECK,EXACT

// CHECK-LABEL: @singles
// CHECK:       %[[PRODUCT:.*]] = arith.mulf {{.*}} : f64
// CHECK-NEXT:  %[[SUM:.*]] = arith.addf %[[PRODUCT]], {{.*}} : f64
// NEAR-NEXT:   arith.truncf %[[SUM]] : f64 to f32
// EXACT:       %[[ODD:.*]] = arith.select {{.*}}, %[[SUM]] : f64
// EXACT-NEXT:  arith.truncf %[[ODD]] : f64 to f32
tt.func @singles(%a: f32, %b: f32, %c: f32) -> f32 {
  %y = math.fma %a, %b, %c : f32
  tt.return %y : f32
}

// CHECK-LABEL: @doubles
// CHECK-NEXT:  math.fma
tt.func @doubles(%a: f64, %b: f64, %c: f64) -> f64 {
  %y = math.fma %a, %b, %c : f64
  tt.return %y : f64
}

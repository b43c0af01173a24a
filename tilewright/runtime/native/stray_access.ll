; Names the kernel that has touched a bad address, and then lets the signal take its course.
; It is one module with `scheduler.ll`, whose threads keep the report of their kernel under `@report.key`.

@report.key = global i64 0
; By signal, the handler that there was before: a function, or 0 or 1 for none.
@earlier.handlers = global [32 x i64] zeroinitializer
; 0 until a thread starts to write, 1 while it does, and then 2.
@report.state = internal global i32 0

define void @on.bad.address(i32 %signal, ptr %details, ptr %context) {
  %key = load i64, ptr @report.key
  %report = call ptr @pthread_getspecific(i64 %key)
  %is.ours = icmp ne ptr %report, null
  br i1 %is.ours, label %claim, label %pass.on
; Several threads may stray at once, and none may end the process before the report is out.
claim:
  %swap = cmpxchg ptr @report.state, i32 0, i32 1 seq_cst seq_cst
  %state = extractvalue { i32, i1 } %swap, 0
  switch i32 %state, label %pass.on [i32 0, label %write  i32 1, label %claim]
write:
  %length = call i64 @strlen(ptr %report)
  call i64 @write(i32 2, ptr %report, i64 %length)
  store atomic i32 2, ptr @report.state seq_cst, align 4
  br label %pass.on
pass.on:
  %earlier.at = getelementptr i64, ptr @earlier.handlers, i32 %signal
  %earlier = load i64, ptr %earlier.at
  %is.function = icmp ugt i64 %earlier, 1
  br i1 %is.function, label %call, label %die
call:
  %function = inttoptr i64 %earlier to ptr
  call void %function(i32 %signal, ptr %details, ptr %context)
  ret void
die:
  call ptr @signal(i32 %signal, ptr null)
  call i32 @raise(i32 %signal)
  ret void
}

declare ptr @pthread_getspecific(i64)
declare i64 @strlen(ptr)
declare i64 @write(i32, ptr, i64)
declare ptr @signal(i32, ptr)
declare i32 @raise(i32)

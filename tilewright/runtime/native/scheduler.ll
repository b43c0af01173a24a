; Spreads a grid over threads. `scheduler.py` loads it, and `launcher.py` fills in the job.

%Job = type {
  ptr,       ; 0  the kernel
  ptr,       ; 1  the callback
  ptr,       ; 2  the arenas, one for each thread
  i64,       ; 3  the distance between arenas
  i64,       ; 4  threads
  ptr,       ; 5  the pool
  ptr,       ; 6  OpenMP's GOMP_parallel, if its threads are to be used
  i64,       ; 7  the next program
  i64,       ; 8  the end of the programs
  i64,       ; 9  the most programs in a range
  i64,       ; 10 what the first kernel call to fail returned
  i64,       ; 11 the program that failed
  i64,       ; 12 arenas taken
  i64,       ; 13 threads at work
  ptr,       ; 14 the launching thread
  ptr,       ; 15 its Python thread state
  ptr,       ; 16 what to say if the kernel touches a bad address
  [0 x i64]  ; 17 the kernel's arguments
}

; What the kernel sees as %host: `Field` in lowering/llvm/host.py.
%Host = type {
  ptr,        ; 0 the poll
  ptr,        ; 1 the callback
  i64,        ; 2 the work left until the next poll
  i64,        ; 3 the running program
  ptr,        ; 4 the locks
  ptr,        ; 5 the job
  i1,         ; 6 whether this thread launched it
  [96 x i64]  ; 7 the state of each memo
}

; For `cpu.lock`, a cache line each.
@locks = global [1024 x [64 x i8]] zeroinitializer, align 64

%Pool = type {
  i64,        ; 0 whether a launch holds the pool
  i64,        ; 1 how many more workers may join that launch
  i64,        ; 2 how many have left it
  i64,        ; 3 how many are asleep
  ptr,        ; 4 the job
  [16 x i64], ; 5 a mutex
  [16 x i64]  ; 6 a condition variable
}

; Called with the GIL. If a signal handler raises, its exception is set on return.
define void @launch(ptr %job) {
  %launcher.at = getelementptr %Job, ptr %job, i64 0, i32 14
  %state.at = getelementptr %Job, ptr %job, i64 0, i32 15
  %self = call ptr @pthread_self()
  store ptr %self, ptr %launcher.at
  %state = call ptr @PyEval_SaveThread()
  store ptr %state, ptr %state.at
  %threads.at = getelementptr %Job, ptr %job, i64 0, i32 4
  %threads = load i64, ptr %threads.at
  %is.alone = icmp eq i64 %threads, 1
  br i1 %is.alone, label %alone, label %together
together:
  %openmp.at = getelementptr %Job, ptr %job, i64 0, i32 6
  %openmp = load ptr, ptr %openmp.at
  %has.openmp = icmp ne ptr %openmp, null
  br i1 %has.openmp, label %with.openmp, label %claim
with.openmp:
  %team = trunc i64 %threads to i32
  call void %openmp(ptr @work, ptr %job, i32 %team, i32 0)
  br label %done
claim:
  %pool.at = getelementptr %Job, ptr %job, i64 0, i32 5
  %pool = load ptr, ptr %pool.at
  %was.held = atomicrmw xchg ptr %pool, i64 1 seq_cst
  %is.ours = icmp eq i64 %was.held, 0
  br i1 %is.ours, label %with.pool, label %alone
with.pool:
  %helpers = sub i64 %threads, 1
  call void @share(ptr %pool, ptr %job, i64 %helpers)
  store atomic i64 0, ptr %pool release, align 8
  br label %done
alone:
  call void @work(ptr %job)
  br label %done
done:
  call void @PyEval_RestoreThread(ptr %state)
  ret void
}

; Offers seats and starts at once, so that a short launch never waits for a worker to wake.
define internal void @share(ptr %pool, ptr %job, i64 %helpers) {
  %seats.at = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %left.at = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %asleep.at = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %job.at = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %condition = getelementptr %Pool, ptr %pool, i64 0, i32 6
  store ptr %job, ptr %job.at
  store atomic i64 0, ptr %left.at monotonic, align 8
  store atomic i64 %helpers, ptr %seats.at seq_cst, align 8
  %asleep = load atomic i64, ptr %asleep.at seq_cst, align 8
  %any.asleep = icmp ne i64 %asleep, 0
  br i1 %any.asleep, label %wake, label %run
wake:
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %condition)
  br label %run
run:
  call void @work(ptr %job)
  %empty = atomicrmw xchg ptr %seats.at, i64 0 seq_cst
  %joined = sub i64 %helpers, %empty
  br label %wait
wait:
  %left = load atomic i64, ptr %left.at acquire, align 8
  %all.left = icmp eq i64 %left, %joined
  br i1 %all.left, label %done, label %pause
pause:
  call i32 @sched_yield()
  br label %wait
done:
  ret void
}

; A worker of the pool. It stays awake for a moment after each launch, as launches come in bursts.
define ptr @serve(ptr %pool) {
entry:
  %seats.at = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %left.at = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %asleep.at = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %job.at = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %condition = getelementptr %Pool, ptr %pool, i64 0, i32 6
  br label %look
look:
  %looks = phi i64 [0, %entry], [0, %join], [0, %try], [0, %woken], [%looks.next, %idle]
  %seats = load atomic i64, ptr %seats.at acquire, align 8
  %has.seat = icmp sgt i64 %seats, 0
  br i1 %has.seat, label %try, label %idle
try:
  %fewer = sub i64 %seats, 1
  %swap = cmpxchg ptr %seats.at, i64 %seats, i64 %fewer seq_cst seq_cst
  %is.seated = extractvalue { i64, i1 } %swap, 1
  br i1 %is.seated, label %join, label %look
join:
  %job = load ptr, ptr %job.at
  call void @work(ptr %job)
  atomicrmw add ptr %left.at, i64 1 release
  br label %look
idle:
  call i32 @sched_yield()
  %looks.next = add i64 %looks, 1
  %is.patient = icmp ult i64 %looks.next, 400
  br i1 %is.patient, label %look, label %park
park:
  call i32 @pthread_mutex_lock(ptr %mutex)
  atomicrmw add ptr %asleep.at, i64 1 seq_cst
  %offered = load atomic i64, ptr %seats.at seq_cst, align 8
  %none = icmp eq i64 %offered, 0
  br i1 %none, label %sleep, label %woken
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %woken
woken:
  atomicrmw sub ptr %asleep.at, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %look
}

; One of the threads that the job has an arena for.
define internal void @work(ptr %job) {
  %arenas.at = getelementptr %Job, ptr %job, i64 0, i32 2
  %distance.at = getelementptr %Job, ptr %job, i64 0, i32 3
  %taken.at = getelementptr %Job, ptr %job, i64 0, i32 12
  %arenas = load ptr, ptr %arenas.at
  %distance = load i64, ptr %distance.at
  %number = atomicrmw add ptr %taken.at, i64 1 monotonic
  %offset = mul i64 %number, %distance
  %arena = getelementptr i8, ptr %arenas, i64 %offset
  call void @work_in(ptr %job, ptr %arena)
  ret void
}

; Takes ranges of programs in rising order, so that a program may wait for an earlier one. Each range is a share
; of what is left: few at first, and short ones at the end, so that the threads finish together.
define void @work_in(ptr %job, ptr %arena) {
  %host = alloca %Host
  %callback.at = getelementptr %Job, ptr %job, i64 0, i32 1
  %threads.at = getelementptr %Job, ptr %job, i64 0, i32 4
  %next.at = getelementptr %Job, ptr %job, i64 0, i32 7
  %end.at = getelementptr %Job, ptr %job, i64 0, i32 8
  %most.at = getelementptr %Job, ptr %job, i64 0, i32 9
  %status.at = getelementptr %Job, ptr %job, i64 0, i32 10
  %failed.at = getelementptr %Job, ptr %job, i64 0, i32 11
  %working.at = getelementptr %Job, ptr %job, i64 0, i32 13
  %launcher.at = getelementptr %Job, ptr %job, i64 0, i32 14
  %report.at = getelementptr %Job, ptr %job, i64 0, i32 16
  %arguments = getelementptr %Job, ptr %job, i64 0, i32 17
  atomicrmw add ptr %working.at, i64 1 seq_cst
  %kernel = load ptr, ptr %job
  %callback = load ptr, ptr %callback.at
  %most = load i64, ptr %most.at
  %threads = load i64, ptr %threads.at
  %end = load i64, ptr %end.at
  %launcher = load ptr, ptr %launcher.at
  %self = call ptr @pthread_self()
  %is.launcher = icmp eq ptr %self, %launcher
  %host.0 = insertvalue %Host zeroinitializer, ptr @poll, 0
  %host.1 = insertvalue %Host %host.0, ptr %callback, 1
  %host.2 = insertvalue %Host %host.1, i64 134217728, 2
  %host.3 = insertvalue %Host %host.2, ptr @locks, 4
  %host.4 = insertvalue %Host %host.3, ptr %job, 5
  %host.5 = insertvalue %Host %host.4, i1 %is.launcher, 6
  store %Host %host.5, ptr %host
  %helpers = sub i64 %threads, 1
  %shares.0 = mul i64 %helpers, 7
  %shares = add i64 %shares.0, 1
  %key = load i64, ptr @report.key
  %outer.report = call ptr @pthread_getspecific(i64 %key)
  %own.report = load ptr, ptr %report.at
  call i32 @pthread_setspecific(i64 %key, ptr %own.report)
  br label %take
take:
  %first = load atomic i64, ptr %next.at monotonic, align 8
  %remaining = sub i64 %end, %first
  %is.over = icmp sle i64 %remaining, 0
  br i1 %is.over, label %leave, label %reserve
reserve:
  %share = udiv i64 %remaining, %shares
  %allowed = call i64 @llvm.umin.i64(i64 %share, i64 %most)
  %count = call i64 @llvm.umax.i64(i64 %allowed, i64 1)
  %stop = add i64 %first, %count
  %swap = cmpxchg ptr %next.at, i64 %first, i64 %stop monotonic monotonic
  %is.ours = extractvalue { i64, i1 } %swap, 1
  br i1 %is.ours, label %run, label %take
run:
  %returned = call i32 %kernel(ptr %arguments, ptr %arena, ptr %host, i64 %first, i64 %stop)
  %is.fine = icmp eq i32 %returned, 0
  br i1 %is.fine, label %take, label %fail
fail:
  store atomic i64 %end, ptr %next.at monotonic, align 8
  %status = sext i32 %returned to i64
  %report = cmpxchg ptr %status.at, i64 0, i64 %status seq_cst seq_cst
  %is.first = extractvalue { i64, i1 } %report, 1
  br i1 %is.first, label %record, label %leave
record:
  %id.at = getelementptr %Host, ptr %host, i64 0, i32 3
  %id = load i64, ptr %id.at
  store i64 %id, ptr %failed.at
  br label %leave
leave:
  call i32 @pthread_setspecific(i64 %key, ptr %outer.report)
  atomicrmw sub ptr %working.at, i64 1 seq_cst
  br i1 %is.launcher, label %wait, label %done
; Only the launching thread can see a signal, so it keeps looking until the others are through.
wait:
  %waits = phi i64 [0, %leave], [%waits.next, %pause], [%waits.next, %doze]
  %working = load atomic i64, ptr %working.at acquire, align 8
  %all.through = icmp eq i64 %working, 0
  br i1 %all.through, label %done, label %pause
pause:
  call i32 @sched_yield()
  %waits.next = add i64 %waits, 1
  %is.patient = icmp ult i64 %waits.next, 50000
  br i1 %is.patient, label %wait, label %doze
doze:
  call i32 @usleep(i32 500)
  call i32 @poll(ptr %host)
  br label %wait
done:
  ret void
}

; Gives whether to stop. A budget is some tens of milliseconds of work.
define internal i32 @poll(ptr %host) {
  %budget.at = getelementptr %Host, ptr %host, i64 0, i32 2
  %job.at = getelementptr %Host, ptr %host, i64 0, i32 5
  %is.launcher.at = getelementptr %Host, ptr %host, i64 0, i32 6
  store i64 134217728, ptr %budget.at
  %job = load ptr, ptr %job.at
  %status.at = getelementptr %Job, ptr %job, i64 0, i32 10
  %status = load atomic i64, ptr %status.at monotonic, align 8
  %is.fine = icmp eq i64 %status, 0
  br i1 %is.fine, label %look, label %stop
look:
  %is.launcher = load i1, ptr %is.launcher.at
  br i1 %is.launcher, label %signals, label %go.on
signals:
  %state.at = getelementptr %Job, ptr %job, i64 0, i32 15
  %state = load ptr, ptr %state.at
  call void @PyEval_RestoreThread(ptr %state)
  %raised = call i32 @PyErr_CheckSignals()
  call ptr @PyEval_SaveThread()
  %is.quiet = icmp eq i32 %raised, 0
  br i1 %is.quiet, label %go.on, label %interrupt
interrupt:
  store atomic i64 -1, ptr %status.at seq_cst, align 8
  br label %stop
go.on:
  ret i32 0
stop:
  ret i32 1
}

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @pthread_self()
declare i32 @pthread_setspecific(i64, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i64 @llvm.umax.i64(i64, i64)
declare i64 @llvm.umin.i64(i64, i64)

; The thread pool. It is linked into a model that is compiled for several threads; threads.py owns its memory.
;
; A job is one step, cut into a share for each thread. The caller publishes it by counting up the epoch. A share goes to
; whoever first moves its seat's claim from the last epoch to this one, so every thread tries its own share, and the
; caller then takes over those that nobody has started. A worker that is asleep, descheduled or gone costs no waiting.

%Pool = type {
  i64, ptr, ptr, i64,   ; 0 epoch, 1 step, 2 frame, 3 tasks
  i64, i64, [10 x i64], ; 4 threads, 5 stopping
  i64, [15 x i64],      ; 7 shares done
  i64, i64, [14 x i64], ; 9 busy, 10 sleepers
  [16 x i64],           ; 12 mutex
  [16 x i64],           ; 13 condition
  [0 x %Seat]           ; 14
}
%Seat = type { i64, ptr, i64, [13 x i64] } ; claim, pool, number

declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()
declare void @tosajit_relax()

; Run one share on this thread, if it is still free.
define internal void @try_share(ptr %pool, i64 %epoch, i64 %share, i64 %thread) nounwind {
  %claim = getelementptr %Pool, ptr %pool, i32 0, i32 14, i64 %share, i32 0
  %last = sub i64 %epoch, 1
  %seen = load atomic i64, ptr %claim monotonic, align 8
  %free = icmp eq i64 %seen, %last
  br i1 %free, label %contend, label %out
contend:
  %swap = cmpxchg ptr %claim, i64 %last, i64 %epoch acquire monotonic
  %won = extractvalue { i64, i1 } %swap, 1
  br i1 %won, label %run, label %out
run:
  %step.p = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %frame.p = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %tasks.p = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %threads.p = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %step = load ptr, ptr %step.p
  %frame = load ptr, ptr %frame.p
  %tasks = load i64, ptr %tasks.p
  %threads = load i64, ptr %threads.p
  %before = mul i64 %tasks, %share
  %after = add i64 %before, %tasks
  %begin = udiv i64 %before, %threads
  %end = udiv i64 %after, %threads
  call void %step(ptr %frame, i64 %thread, i64 %begin, i64 %end)
  %done = getelementptr %Pool, ptr %pool, i32 0, i32 7
  atomicrmw add ptr %done, i64 1 release
  br label %out
out:
  ret void
}

; Count up the epoch, and wake the workers that sleep.
define i64 @tosajit_publish(ptr %pool) nounwind {
  %last = atomicrmw add ptr %pool, i64 1 seq_cst
  %sleepers.p = getelementptr %Pool, ptr %pool, i32 0, i32 10
  %sleepers = load atomic i64, ptr %sleepers.p seq_cst, align 8
  %awake = icmp eq i64 %sleepers, 0
  br i1 %awake, label %out, label %wake
wake:
  %mutex = getelementptr %Pool, ptr %pool, i32 0, i32 12
  %condition = getelementptr %Pool, ptr %pool, i32 0, i32 13
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %condition)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %out
out:
  %epoch = add i64 %last, 1
  ret i64 %epoch
}

; Run tasks 0 to %tasks of a step. If another caller has the pool, this one works alone.
define void @tosajit_share(ptr %pool, ptr %step, ptr %frame, i64 %tasks) nounwind {
  %busy = getelementptr %Pool, ptr %pool, i32 0, i32 9
  %taken = atomicrmw xchg ptr %busy, i64 1 acquire
  %ours = icmp eq i64 %taken, 0
  br i1 %ours, label %publish, label %alone
alone:
  call void %step(ptr %frame, i64 0, i64 0, i64 %tasks)
  ret void
publish:
  %step.p = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %frame.p = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %tasks.p = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %threads.p = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %done.p = getelementptr %Pool, ptr %pool, i32 0, i32 7
  %threads = load i64, ptr %threads.p
  store ptr %step, ptr %step.p
  store ptr %frame, ptr %frame.p
  store i64 %tasks, ptr %tasks.p
  %epoch = call i64 @tosajit_publish(ptr %pool)
  %all = mul i64 %epoch, %threads
  br label %work
work:
  %share = phi i64 [ 0, %publish ], [ %next, %work ]
  call void @try_share(ptr %pool, i64 %epoch, i64 %share, i64 0)
  %next = add i64 %share, 1
  %more = icmp ult i64 %next, %threads
  br i1 %more, label %work, label %wait
wait:
  %spins = phi i64 [ 0, %work ], [ %spun, %spin ], [ %spins, %yield ]
  %done = load atomic i64, ptr %done.p acquire, align 8
  %finished = icmp eq i64 %done, %all
  br i1 %finished, label %out, label %pending
pending:
  %patient = icmp ult i64 %spins, 2000
  br i1 %patient, label %spin, label %yield
spin:
  call void @tosajit_relax()
  %spun = add i64 %spins, 1
  br label %wait
yield:
  call i32 @sched_yield()
  br label %wait
out:
  store atomic i64 0, ptr %busy release, align 8
  ret void
}

; A worker spins for a while after each job, since the next step usually follows at once, and then sleeps.
define ptr @tosajit_work(ptr %seat) nounwind {
entry:
  %pool.p = getelementptr %Seat, ptr %seat, i32 0, i32 1
  %number.p = getelementptr %Seat, ptr %seat, i32 0, i32 2
  %pool = load ptr, ptr %pool.p
  %number = load i64, ptr %number.p
  %stopping.p = getelementptr %Pool, ptr %pool, i32 0, i32 5
  %sleepers = getelementptr %Pool, ptr %pool, i32 0, i32 10
  %mutex = getelementptr %Pool, ptr %pool, i32 0, i32 12
  %condition = getelementptr %Pool, ptr %pool, i32 0, i32 13
  br label %look
look:
  %seen = phi i64 [ 0, %entry ], [ %seen, %spin ], [ %seen, %woken ], [ %epoch, %run ]
  %spins = phi i64 [ 30000, %entry ], [ %spun, %spin ], [ 0, %woken ], [ 0, %run ]
  %epoch = load atomic i64, ptr %pool acquire, align 8
  %idle = icmp eq i64 %epoch, %seen
  br i1 %idle, label %nothing, label %news
news:
  %stopping = load atomic i64, ptr %stopping.p monotonic, align 8
  %stay = icmp eq i64 %stopping, 0
  br i1 %stay, label %run, label %out
run:
  call void @try_share(ptr %pool, i64 %epoch, i64 %number, i64 %number)
  br label %look
nothing:
  %patient = icmp ult i64 %spins, 30000
  br i1 %patient, label %spin, label %retire
spin:
  call void @tosajit_relax()
  %spun = add i64 %spins, 1
  br label %look
retire:
  call i32 @pthread_mutex_lock(ptr %mutex)
  atomicrmw add ptr %sleepers, i64 1 seq_cst
  br label %doze
doze:
  %latest = load atomic i64, ptr %pool seq_cst, align 8
  %still = icmp eq i64 %latest, %seen
  br i1 %still, label %sleep, label %woken
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %doze
woken:
  atomicrmw sub ptr %sleepers, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %look
out:
  ret ptr null
}

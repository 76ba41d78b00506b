; The process's thread pool. This code is linked into each model that is compiled for several threads, and has no state
; of its own: threads.py owns the memory, or a C program does.
;
; A job is one step, cut into a share for each thread, and each share into pieces. The caller publishes it by counting up
; the epoch. A thread works through its own share from the front, and then through what is left of the others from the
; back. So a worker that is asleep, descheduled or gone costs no waiting, and one on a slow core costs little.
;
; A seat's claim is `epoch << 16 | back << 8 | front`, where the pieces from front to back are free. While it still bears
; the last epoch, all are. A job lasts until each piece is done, so whoever wins one may trust the job's fields.
;
; A job has as many threads as its model asked for. Workers beyond those sleep until a job needs them, and their claims
; are brought up to date before any worker can see that job's number of threads.

%Pool = type {
  i64, ptr, ptr, i64,       ; 0 epoch, 1 step, 2 frame, 3 tasks
  i64, i64, i64, [9 x i64], ; 4 threads in the job, 5 stopping, 6 pieces in a share
  i64, [15 x i64],          ; 8 pieces done, in all jobs
  i64, i64, [14 x i64],     ; 10 busy, 11 sleepers
  [16 x i64],               ; 13 mutex
  [16 x i64],               ; 14 condition
  [0 x %Seat]               ; 15
}
%Seat = type { i64, ptr, i64, ptr, [12 x i64] } ; claim, pool, number, a C program's thread
%Team = type { ptr, i64 }                       ; pool, threads
%Own = type { %Team, [14 x i64], %Pool }        ; a C program's pool

declare i64 @llvm.umin.i64(i64, i64)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_destroy(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_destroy(ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()
declare void @tosajit_relax()

; Run pieces %from to %to of a share. A thread's pieces of its own share follow one another.
define internal void @run_pieces(ptr %pool, i64 %share, i64 %thread, i64 %from, i64 %to) nounwind uwtable {
  %step.p = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %frame.p = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %tasks.p = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %threads.p = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %pieces.p = getelementptr %Pool, ptr %pool, i32 0, i32 6
  %step = load ptr, ptr %step.p
  %frame = load ptr, ptr %frame.p
  %tasks = load i64, ptr %tasks.p
  %threads = load i64, ptr %threads.p
  %pieces = load i64, ptr %pieces.p
  %all = mul i64 %threads, %pieces
  %earlier = mul i64 %share, %pieces
  %first.n = mul i64 %earlier, %tasks
  %from.n = mul i64 %from, %tasks
  %to.n = mul i64 %to, %tasks
  %begin.n = add i64 %first.n, %from.n
  %end.n = add i64 %first.n, %to.n
  %first = udiv i64 %first.n, %all
  %begin = udiv i64 %begin.n, %all
  %end = udiv i64 %end.n, %all
  %own = icmp eq i64 %share, %thread
  %origin = select i1 %own, i64 %first, i64 %begin
  call void %step(ptr %frame, i64 %thread, i64 %origin, i64 %begin, i64 %end)
  ret void
}

; Take half of a share's free pieces and run them, until none is free.
define internal void @drain(ptr %pool, i64 %epoch, i64 %pieces, i64 %share, i64 %thread) nounwind uwtable {
entry:
  %claim = getelementptr %Pool, ptr %pool, i32 0, i32 15, i64 %share, i32 0
  %own = icmp eq i64 %share, %thread
  %last = sub i64 %epoch, 1
  %stamp = shl i64 %epoch, 16
  %limit = shl i64 %pieces, 8
  %whole = or i64 %stamp, %limit
  br label %look
look:
  %ran = phi i64 [ 0, %entry ], [ %ran, %contend ], [ %total, %run ]
  %seen = load atomic i64, ptr %claim monotonic, align 8
  %seen.epoch = lshr i64 %seen, 16
  %untouched = icmp eq i64 %seen.epoch, %last
  %state = select i1 %untouched, i64 %whole, i64 %seen
  %front = and i64 %state, 255
  %upper = lshr i64 %state, 8
  %back = and i64 %upper, 255
  %free = sub i64 %back, %front
  %some = icmp ne i64 %free, 0
  %current = icmp ule i64 %seen.epoch, %epoch
  %open = and i1 %some, %current
  br i1 %open, label %contend, label %finish
contend:
  %left = lshr i64 %free, 1
  %count = sub i64 %free, %left
  %advanced = add i64 %state, %count
  %count.back = shl i64 %count, 8
  %shortened = sub i64 %state, %count.back
  %next = select i1 %own, i64 %advanced, i64 %shortened
  %swap = cmpxchg ptr %claim, i64 %seen, i64 %next acq_rel monotonic
  %won = extractvalue { i64, i1 } %swap, 1
  br i1 %won, label %run, label %look
run:
  %skipped = select i1 %own, i64 0, i64 %left
  %from = add i64 %front, %skipped
  %to = add i64 %from, %count
  call void @run_pieces(ptr %pool, i64 %share, i64 %thread, i64 %from, i64 %to)
  %total = add i64 %ran, %count
  br label %look
finish:
  %any = icmp ne i64 %ran, 0
  br i1 %any, label %report, label %out
report:
  %done = getelementptr %Pool, ptr %pool, i32 0, i32 8
  atomicrmw add ptr %done, i64 %ran release
  br label %out
out:
  ret void
}

; Drain this thread's share and then the others. In a job of whole shares, only the caller looks at the others.
define internal void @take_part(ptr %pool, i64 %epoch, i64 %thread, i64 %threads) nounwind uwtable {
entry:
  %pieces.p = getelementptr %Pool, ptr %pool, i32 0, i32 6
  %pieces = load atomic i64, ptr %pieces.p monotonic, align 8
  %caller = icmp eq i64 %thread, 0
  %divided = icmp ugt i64 %pieces, 1
  %helps = or i1 %caller, %divided
  br label %work
work:
  %share = phi i64 [ %thread, %entry ], [ %next, %work ]
  call void @drain(ptr %pool, i64 %epoch, i64 %pieces, i64 %share, i64 %thread)
  %above = add i64 %share, 1
  %wraps = icmp eq i64 %above, %threads
  %next = select i1 %wraps, i64 0, i64 %above
  %unseen = icmp ne i64 %next, %thread
  %more = and i1 %helps, %unseen
  br i1 %more, label %work, label %out
out:
  ret void
}

define internal void @wake(ptr %pool) nounwind uwtable {
  %mutex = getelementptr %Pool, ptr %pool, i32 0, i32 13
  %condition = getelementptr %Pool, ptr %pool, i32 0, i32 14
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %condition)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret void
}

; Set the number of threads, count up the epoch, and wake the workers if one that is needed sleeps.
define internal i64 @publish(ptr %pool, i64 %threads) nounwind uwtable {
entry:
  %threads.p = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %sleepers.p = getelementptr %Pool, ptr %pool, i32 0, i32 11
  %before = load atomic i64, ptr %threads.p monotonic, align 8
  %last = load atomic i64, ptr %pool monotonic, align 8
  %stamp = shl i64 %last, 16
  br label %seats
seats:
  %seat = phi i64 [ %before, %entry ], [ %next, %admit ]
  %joins = icmp ult i64 %seat, %threads
  br i1 %joins, label %admit, label %count
admit:
  %claim = getelementptr %Pool, ptr %pool, i32 0, i32 15, i64 %seat, i32 0
  store atomic i64 %stamp, ptr %claim monotonic, align 8
  %next = add i64 %seat, 1
  br label %seats
count:
  store atomic i64 %threads, ptr %threads.p release, align 8
  atomicrmw add ptr %pool, i64 1 seq_cst
  %sleepers = load atomic i64, ptr %sleepers.p seq_cst, align 8
  %asleep = icmp ne i64 %sleepers, 0
  %grown = icmp ugt i64 %threads, %before
  %needed = or i1 %asleep, %grown
  br i1 %needed, label %wake, label %out
wake:
  call void @wake(ptr %pool)
  br label %out
out:
  %epoch = add i64 %last, 1
  ret i64 %epoch
}

; End the workers of a pool that no one calls any more.
define void @tosajit_stop(ptr %pool) nounwind uwtable {
  %threads.p = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %stopping.p = getelementptr %Pool, ptr %pool, i32 0, i32 5
  store atomic i64 1, ptr %stopping.p seq_cst, align 8
  atomicrmw add ptr %pool, i64 1 seq_cst
  store atomic i64 -1, ptr %threads.p seq_cst, align 8
  call void @wake(ptr %pool)
  ret void
}

; Run tasks 0 to %tasks of a step, in about %wanted pieces. With no team, or a busy pool, the caller works alone.
define void @tosajit_share(ptr %team, ptr %step, ptr %frame, i64 %tasks, i64 %wanted) nounwind uwtable {
  %none = icmp eq ptr %team, null
  br i1 %none, label %alone, label %take
take:
  %pool = load ptr, ptr %team
  %busy = getelementptr %Pool, ptr %pool, i32 0, i32 10
  %taken = atomicrmw xchg ptr %busy, i64 1 acquire
  %ours = icmp eq i64 %taken, 0
  br i1 %ours, label %publish, label %alone
alone:
  call void %step(ptr %frame, i64 0, i64 0, i64 0, i64 %tasks)
  ret void
publish:
  %step.p = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %frame.p = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %tasks.p = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %threads.p = getelementptr %Team, ptr %team, i32 0, i32 1
  %pieces.p = getelementptr %Pool, ptr %pool, i32 0, i32 6
  %done.p = getelementptr %Pool, ptr %pool, i32 0, i32 8
  %threads = load i64, ptr %threads.p
  %fewer = sub i64 %wanted, 1
  %extra = udiv i64 %fewer, %threads
  %each = add i64 %extra, 1
  %pieces = call i64 @llvm.umin.i64(i64 %each, i64 32)
  %count = mul i64 %pieces, %threads
  %before = load atomic i64, ptr %done.p monotonic, align 8
  %all = add i64 %before, %count
  store ptr %step, ptr %step.p
  store ptr %frame, ptr %frame.p
  store i64 %tasks, ptr %tasks.p
  store atomic i64 %pieces, ptr %pieces.p monotonic, align 8
  %epoch = call i64 @publish(ptr %pool, i64 %threads)
  call void @take_part(ptr %pool, i64 %epoch, i64 0, i64 %threads)
  br label %wait
wait:
  %spins = phi i64 [ 0, %publish ], [ %spun, %spin ], [ %spins, %yield ]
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
define ptr @tosajit_work(ptr %seat) nounwind uwtable {
entry:
  %pool.p = getelementptr %Seat, ptr %seat, i32 0, i32 1
  %number.p = getelementptr %Seat, ptr %seat, i32 0, i32 2
  %pool = load ptr, ptr %pool.p
  %number = load i64, ptr %number.p
  %threads.p = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %stopping.p = getelementptr %Pool, ptr %pool, i32 0, i32 5
  %sleepers = getelementptr %Pool, ptr %pool, i32 0, i32 11
  %mutex = getelementptr %Pool, ptr %pool, i32 0, i32 13
  %condition = getelementptr %Pool, ptr %pool, i32 0, i32 14
  br label %look
look:
  %seen = phi i64 [ 0, %entry ], [ %seen, %spin ], [ %seen, %woken ], [ %seen, %called ], [ %epoch, %run ]
  %spins = phi i64 [ 30000, %entry ], [ %spun, %spin ], [ 0, %woken ], [ 0, %called ], [ 0, %run ]
  %epoch = load atomic i64, ptr %pool acquire, align 8
  %idle = icmp eq i64 %epoch, %seen
  br i1 %idle, label %nothing, label %news
news:
  %threads = load atomic i64, ptr %threads.p acquire, align 8
  %stopping = load atomic i64, ptr %stopping.p monotonic, align 8
  %stay = icmp eq i64 %stopping, 0
  br i1 %stay, label %job, label %out
job:
  %needed = icmp ult i64 %number, %threads
  br i1 %needed, label %run, label %park
park:
  call i32 @pthread_mutex_lock(ptr %mutex)
  br label %parked
parked:
  %wanted = load atomic i64, ptr %threads.p monotonic, align 8
  %spare = icmp uge i64 %number, %wanted
  br i1 %spare, label %rest, label %called
rest:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %parked
called:
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %look
run:
  call void @take_part(ptr %pool, i64 %epoch, i64 %number, i64 %threads)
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

; Set up a C program's pool, in memory that holds anything. If a thread cannot start, the team is those before it.
define void @tosajit_open(ptr %own, i64 %threads) nounwind uwtable {
entry:
  %pool = getelementptr %Own, ptr %own, i32 0, i32 2
  %mutex = getelementptr %Pool, ptr %pool, i32 0, i32 13
  %condition = getelementptr %Pool, ptr %pool, i32 0, i32 14
  %size.p = getelementptr %Own, ptr null, i32 0, i32 2, i32 15, i64 %threads
  %size = ptrtoint ptr %size.p to i64
  call void @llvm.memset.p0.i64(ptr %own, i8 0, i64 %size, i1 false)
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  br label %seats
seats:
  %number = phi i64 [ 1, %entry ], [ %next, %start ]
  %wanted = icmp ult i64 %number, %threads
  br i1 %wanted, label %start, label %out
start:
  %seat = getelementptr %Pool, ptr %pool, i32 0, i32 15, i64 %number
  %pool.p = getelementptr %Seat, ptr %seat, i32 0, i32 1
  %number.p = getelementptr %Seat, ptr %seat, i32 0, i32 2
  %thread.p = getelementptr %Seat, ptr %seat, i32 0, i32 3
  store ptr %pool, ptr %pool.p
  store i64 %number, ptr %number.p
  %error = call i32 @pthread_create(ptr %thread.p, ptr null, ptr @tosajit_work, ptr %seat)
  %started = icmp eq i32 %error, 0
  %next = add i64 %number, 1
  br i1 %started, label %seats, label %out
out:
  %threads.p = getelementptr %Team, ptr %own, i32 0, i32 1
  store ptr %pool, ptr %own
  store i64 %number, ptr %threads.p
  ret void
}

; End its workers, and wait for them.
define void @tosajit_close(ptr %own) nounwind uwtable {
entry:
  %pool = load ptr, ptr %own
  %mutex = getelementptr %Pool, ptr %pool, i32 0, i32 13
  %condition = getelementptr %Pool, ptr %pool, i32 0, i32 14
  %threads.p = getelementptr %Team, ptr %own, i32 0, i32 1
  %threads = load i64, ptr %threads.p
  call void @tosajit_stop(ptr %pool)
  br label %seats
seats:
  %number = phi i64 [ 1, %entry ], [ %next, %join ]
  %left = icmp ult i64 %number, %threads
  br i1 %left, label %join, label %out
join:
  %thread.p = getelementptr %Pool, ptr %pool, i32 0, i32 15, i64 %number, i32 3
  %thread = load ptr, ptr %thread.p
  call i32 @pthread_join(ptr %thread, ptr null)
  %next = add i64 %number, 1
  br label %seats
out:
  call i32 @pthread_cond_destroy(ptr %condition)
  call i32 @pthread_mutex_destroy(ptr %mutex)
  ret void
}

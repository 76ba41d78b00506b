; A batch as a loop over the program for one sample. batches.py owns the memory.

%Batch = type {
  ptr, ptr, ptr, ; 0 the program's entry point, 1 tosajit_share, 2 its team
  i64, i64,      ; 3 samples, 4 those of them that go to the threads whole
  i64, ptr, ptr, ; 5 inputs and outputs, 6 where each starts, 7 the bytes of one sample of each
  ptr, ptr       ; 8 a %Lane for each thread, 9 the status of a sample that failed
}
%Lane = type { ptr, ptr } ; a frame, and its pointers to the inputs and outputs

; Samples %begin to %end. This has the type of a step.
define internal void @run_samples(ptr %batch, i64 %thread, i64 %origin, i64 %begin, i64 %end) nounwind uwtable {
entry:
  %all = load %Batch, ptr %batch
  %run = extractvalue %Batch %all, 0
  %tensors = extractvalue %Batch %all, 5
  %starts = extractvalue %Batch %all, 6
  %sizes = extractvalue %Batch %all, 7
  %lanes = extractvalue %Batch %all, 8
  %status.p = extractvalue %Batch %all, 9
  %lane.p = getelementptr %Lane, ptr %lanes, i64 %thread
  %lane = load %Lane, ptr %lane.p
  %frame = extractvalue %Lane %lane, 0
  %pointers = extractvalue %Lane %lane, 1
  br label %samples
samples:
  %sample = phi i64 [ %begin, %entry ], [ %next.sample, %call ]
  %more.samples = icmp ult i64 %sample, %end
  br i1 %more.samples, label %bind, label %out
bind:
  %tensor = phi i64 [ 0, %samples ], [ %next.tensor, %bind ]
  %start.p = getelementptr ptr, ptr %starts, i64 %tensor
  %size.p = getelementptr i64, ptr %sizes, i64 %tensor
  %pointer.p = getelementptr ptr, ptr %pointers, i64 %tensor
  %start = load ptr, ptr %start.p
  %size = load i64, ptr %size.p
  %skipped = mul i64 %size, %sample
  %pointer = getelementptr i8, ptr %start, i64 %skipped
  store ptr %pointer, ptr %pointer.p
  %next.tensor = add i64 %tensor, 1
  %more.tensors = icmp ult i64 %next.tensor, %tensors
  br i1 %more.tensors, label %bind, label %call
call:
  %status = call i32 %run(ptr %frame)
  %next.sample = add i64 %sample, 1
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %fail, label %samples
fail:
  store atomic i32 %status, ptr %status.p monotonic, align 4
  br label %out
out:
  ret void
}

; While threads take whole samples the pool is in use, so each works alone. Then they share the steps of the rest.
define i32 @tosajit_run_batch(ptr %batch) nounwind uwtable {
entry:
  %all = load %Batch, ptr %batch
  %share = extractvalue %Batch %all, 1
  %team = extractvalue %Batch %all, 2
  %samples = extractvalue %Batch %all, 3
  %whole = extractvalue %Batch %all, 4
  %status.p = extractvalue %Batch %all, 9
  store i32 0, ptr %status.p
  %any = icmp ne i64 %whole, 0
  br i1 %any, label %together, label %rest
together:
  call void %share(ptr %team, ptr @run_samples, ptr %batch, i64 %whole, i64 %whole)
  br label %rest
rest:
  call void @run_samples(ptr %batch, i64 0, i64 0, i64 %whole, i64 %samples)
  %status = load i32, ptr %status.p
  ret i32 %status
}

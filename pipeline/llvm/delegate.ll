; What LiteRT invokes for a partition that the delegate took. delegate/kernel.py owns the memory.

%Context = type { i64, ptr, ptr }           ; 2 the tensors
%Node = type { ptr, ptr, ptr, ptr, ptr }    ; 4 our %Kernel
%Tensor = type { i32, ptr, [96 x i8] }      ; 1 the data

%Kernel = type {
  ptr, ptr,      ; 0 the program's entry point, 1 its argument
  i64, ptr, ptr, ; 2 inputs and outputs, 3 the index of each one's tensor, 4 the program's pointers to them
  i64, ptr,      ; 5 variable tensors, 6 a %Variable for each
  i64, ptr,      ; 7 resource variables, 8 a %Resource for each
  ptr, ptr       ; 9 memcpy, 10 a function that reports a status
}
%Variable = type { i64, ptr, i64 } ; its tensor's index, the program's memory for it, its size
%Resource = type { ptr, ptr, i64 } ; a pointer to the address of its latest value, and the same two

define internal ptr @data_of(ptr %context, i64 %index) nounwind {
  %tensors.p = getelementptr %Context, ptr %context, i32 0, i32 2
  %tensors = load ptr, ptr %tensors.p
  %data.p = getelementptr %Tensor, ptr %tensors, i64 %index, i32 1
  %data = load ptr, ptr %data.p
  ret ptr %data
}

; LiteRT may move its tensors between calls.
define internal void @bind(ptr %context, ptr %kernel) nounwind {
entry:
  %all = load %Kernel, ptr %kernel
  %count = extractvalue %Kernel %all, 2
  %indices = extractvalue %Kernel %all, 3
  %pointers = extractvalue %Kernel %all, 4
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %body, label %out
body:
  %index.p = getelementptr i64, ptr %indices, i64 %i
  %index = load i64, ptr %index.p
  %data = call ptr @data_of(ptr %context, i64 %index)
  %pointer.p = getelementptr ptr, ptr %pointers, i64 %i
  store ptr %data, ptr %pointer.p
  %next = add i64 %i, 1
  br label %loop
out:
  ret void
}

; Between calls a variable tensor is LiteRT's, whose user may read, set or reset it.
define internal void @copy_variables(ptr %context, ptr %kernel, i1 %back) nounwind {
entry:
  %all = load %Kernel, ptr %kernel
  %count = extractvalue %Kernel %all, 5
  %variables = extractvalue %Kernel %all, 6
  %memcpy = extractvalue %Kernel %all, 9
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %body ]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %body, label %out
body:
  %variable.p = getelementptr %Variable, ptr %variables, i64 %i
  %variable = load %Variable, ptr %variable.p
  %index = extractvalue %Variable %variable, 0
  %ours = extractvalue %Variable %variable, 1
  %size = extractvalue %Variable %variable, 2
  %theirs = call ptr @data_of(ptr %context, i64 %index)
  %to = select i1 %back, ptr %theirs, ptr %ours
  %from = select i1 %back, ptr %ours, ptr %theirs
  call ptr %memcpy(ptr %to, ptr %from, i64 %size)
  %next = add i64 %i, 1
  br label %loop
out:
  ret void
}

; A resource variable stays with the program that last used it, until another needs it.
define internal void @take_resources(ptr %kernel) nounwind {
entry:
  %all = load %Kernel, ptr %kernel
  %count = extractvalue %Kernel %all, 7
  %resources = extractvalue %Kernel %all, 8
  %memcpy = extractvalue %Kernel %all, 9
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %look ], [ %next, %take ]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %look, label %out
look:
  %resource.p = getelementptr %Resource, ptr %resources, i64 %i
  %resource = load %Resource, ptr %resource.p
  %latest.p = extractvalue %Resource %resource, 0
  %ours = extractvalue %Resource %resource, 1
  %size = extractvalue %Resource %resource, 2
  %latest = load ptr, ptr %latest.p
  %next = add i64 %i, 1
  %elsewhere = icmp ne ptr %latest, %ours
  br i1 %elsewhere, label %take, label %loop
take:
  call ptr %memcpy(ptr %ours, ptr %latest, i64 %size)
  store ptr %ours, ptr %latest.p
  br label %loop
out:
  ret void
}

define i32 @tosajit_invoke(ptr %context, ptr %node) nounwind uwtable {
entry:
  %kernel.p = getelementptr %Node, ptr %node, i32 0, i32 4
  %kernel = load ptr, ptr %kernel.p
  %all = load %Kernel, ptr %kernel
  %run = extractvalue %Kernel %all, 0
  %argument = extractvalue %Kernel %all, 1
  %report = extractvalue %Kernel %all, 10
  %idle = icmp eq ptr %run, null
  br i1 %idle, label %out, label %work
work:
  call void @bind(ptr %context, ptr %kernel)
  call void @take_resources(ptr %kernel)
  call void @copy_variables(ptr %context, ptr %kernel, i1 false)
  %status = call i32 %run(ptr %argument)
  %failed = icmp ne i32 %status, 0
  br i1 %failed, label %fail, label %finish
finish:
  call void @copy_variables(ptr %context, ptr %kernel, i1 true)
  br label %out
out:
  ret i32 0
fail:
  call void %report(i32 %status)
  ret i32 1
}

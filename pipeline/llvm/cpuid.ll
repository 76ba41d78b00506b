; Asking an x86-64 CPU for a feature. cpu_check.py has the table.

declare i64 @llvm.x86.xgetbv(i32)

; LLVM has no intrinsic for CPUID, and llvmlite can assemble only for its host. So this function is given as bytes.
define internal void @cpuid(i32 %leaf, i32 %subleaf, ptr %registers) naked noinline nounwind
prologue [23 x i8] [
  i8 u0x53,                               ; push rbx
  i8 u0x49, i8 u0x89, i8 u0xd0,           ; mov r8, rdx
  i8 u0x89, i8 u0xf8,                     ; mov eax, edi
  i8 u0x89, i8 u0xf1,                     ; mov ecx, esi
  i8 u0x0f, i8 u0xa2,                     ; cpuid
  i8 u0x41, i8 u0x89, i8 u0x00,           ; mov [r8], eax
  i8 u0x41, i8 u0x89, i8 u0x58, i8 u0x04, ; mov [r8 + 4], ebx
  i8 u0x41, i8 u0x89, i8 u0x48, i8 u0x08, ; mov [r8 + 8], ecx
  i8 u0x5b,                               ; pop rbx
  i8 u0xc3                                ; ret
] {
  unreachable
}

define internal i1 @flag(i32 %leaf, i32 %subleaf, i32 %register, i32 %bit) nounwind {
  %registers = alloca [3 x i32]
  call void @cpuid(i32 %leaf, i32 %subleaf, ptr %registers)
  %flags.p = getelementptr i32, ptr %registers, i32 %register
  %flags = load i32, ptr %flags.p
  %shifted = lshr i32 %flags, %bit
  %set = trunc i32 %shifted to i1
  ret i1 %set
}

; Whether a flag is set, and the kernel saves the registers in the mask %needed. XGETBV tells, if OSXSAVE is set.
define hidden i1 @tosajit_cpuid(i32 %leaf, i32 %subleaf, i32 %register, i32 %bit, i32 %needed) nounwind "target-features"="+xsave" {
entry:
  %set = call i1 @flag(i32 %leaf, i32 %subleaf, i32 %register, i32 %bit)
  %osxsave = call i1 @flag(i32 1, i32 0, i32 2, i32 27)
  br i1 %osxsave, label %ask, label %out
ask:
  %xcr0 = call i64 @llvm.x86.xgetbv(i32 0)
  %low = trunc i64 %xcr0 to i32
  br label %out
out:
  %saved = phi i32 [ 0, %entry ], [ %low, %ask ]
  %common = and i32 %saved, %needed
  %all = icmp eq i32 %common, %needed
  %has = and i1 %set, %all
  ret i1 %has
}

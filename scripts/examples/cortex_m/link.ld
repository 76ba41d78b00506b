/* Code and weights go to flash, and all else to RAM. The command line gives flash, ram and ram_bytes. */
ENTRY(reset)

SECTIONS {
  .vectors flash : { KEEP(*(.vectors)) }
  .text : { *(.text*) *(.rodata*) }
  .ARM.exidx : { *(.ARM.exidx*) }
  data_in_flash = ALIGN(8);

  .data ram : AT(data_in_flash) { data_start = .; *(.data*) data_end = .; }
  .bss (NOLOAD) : AT(ADDR(.bss)) { bss_start = .; *(.bss*) bss_end = .; }
  stack_top = ram + ram_bytes;
  ASSERT(bss_end + 4K <= stack_top, "the program and its stack do not fit the RAM")
}

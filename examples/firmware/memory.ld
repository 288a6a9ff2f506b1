/* The memory of Arm's MPS2 board. For another chip, change these two lines. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 4M
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}

STACK_SIZE = 32K;

ENTRY(reset)

SECTIONS {
  /* The model's weights are in .rodata, so they stay in flash. */
  .text : {
    KEEP(*(.vectors))
    *(.text .text.*)
    *(.rodata .rodata.*)
  } > FLASH

  .ARM.exidx : { *(.ARM.exidx*) } > FLASH

  /* The stack comes first, so that it overflows out of RAM and not into the variables. */
  .stack (NOLOAD) : ALIGN(8) {
    stack_begin = .;
    . += STACK_SIZE;
    stack_end = .;
  } > RAM

  .data : ALIGN(8) {
    data_begin = .;
    *(.data .data.*)
    . = ALIGN(4);
    data_end = .;
  } > RAM AT > FLASH
  data_in_flash = LOADADDR(.data);

  .bss (NOLOAD) : ALIGN(8) {
    bss_begin = .;
    *(.bss .bss.* COMMON)
    . = ALIGN(4);
    bss_end = .;
  } > RAM AT > RAM
}

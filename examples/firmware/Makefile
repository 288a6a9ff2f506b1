# Firmware that tells which digit is spoken, for a Cortex-M4. docs/embedded.md has the steps.
#
#   make MODEL=runs/digits                                builds build/firmware/digits.elf
#   make MODEL=runs/digits run RECORDINGS="a.wav b.wav"   runs it in QEMU

GYRE ?= gyre
BUILD ?= build/firmware
CHIP ?= -mcpu=cortex-m4 -mfpu=fpv4-sp-d16
BOARD ?= mps2-an386

ifndef MODEL
ifneq ($(MAKECMDGOALS),clean)
$(error name a model file or a run folder, as in: make MODEL=runs/digits)
endif
endif

here := $(dir $(lastword $(MAKEFILE_LIST)))
sources := $(wildcard $(here)*.c)
# With -std=c99, GCC uses the fused multiply-add only when asked to.
flags := -std=c99 -O2 -ffp-contract=fast -Wall -Wextra -pedantic $(CHIP) -mthumb -mfloat-abi=hard \
  -ffunction-sections -fdata-sections
link_flags := -nostartfiles --specs=nano.specs -T $(here)memory.ld -Wl,--gc-sections

# It is built each time, since MODEL may name another file than before, or a run that was trained again.
.PHONY: firmware run clean
firmware:
	mkdir -p $(BUILD)
	$(GYRE) export "$(MODEL)" --format c -o $(BUILD)/digits.c
	arm-none-eabi-gcc $(flags) $(CFLAGS) $(link_flags) -I$(BUILD) $(sources) $(BUILD)/digits.c -lm -o $(BUILD)/digits.elf
	arm-none-eabi-size $(BUILD)/digits.elf

# With -icount shift=0, each instruction takes one nanosecond of the board's time.
run: firmware
	@printf '%s\n' $(RECORDINGS) | qemu-system-arm -machine $(BOARD) -display none -serial none -monitor none \
	  -semihosting -icount shift=0 -kernel $(BUILD)/digits.elf

clean:
	rm -f $(BUILD)/digits.c $(BUILD)/digits.h $(BUILD)/digits.elf

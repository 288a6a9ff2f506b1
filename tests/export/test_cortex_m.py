"""The C export and the firmware example on an emulated Cortex-M4, against the host."""

import os
import re
import subprocess
import wave
from pathlib import Path

import numpy as np
from c_export import CORTEX_M4, DRIVER, STRICT, WIDE, Export
from cases import CASES
from int8_cases import INT8_CASES, Quantized
from workspace import Workspace, manual_blocks

ROOT = Path(__file__).parents[2]
FIRMWARE = ROOT / "examples/firmware"
CHIPS = {
    "mps2-an385": ["-mcpu=cortex-m3"],
    "mps2-an386": ["-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"],
    "mps2-an500": ["-mcpu=cortex-m7", "-mfpu=fpv5-d16", "-mfloat-abi=hard"],
}
START = [FIRMWARE / "startup.c", FIRMWARE / "board.c", "-nostartfiles", "-T", FIRMWARE / "memory.ld"]
# newlib's stdio works through semihosting, and keeps its heap from `end` on.
STDIO = ["--specs=rdimon.specs", "-Wl,--defsym=end=bss_end,--gc-sections"]


class OnBoard(Export):
    board = "mps2-an386"

    def link(self, *arguments):
        chip = [*CHIPS[self.board], "-mthumb"]
        self.run_program("arm-none-eabi-gcc", *STRICT, *chip, "-O2", *START, *arguments, "-o", "driver")

    def build(self, *flags, model="model.c"):
        has_step = ["-DHAS_STEP"] * ("model_step(" in self.header)
        sources = [DRIVER, DRIVER.with_name("board_driver.c"), model]
        self.link(*flags, *has_step, *STDIO, "-Wl,--wrap=main", "-I.", *sources, "-lm")

    def emulate(self, input=b""):
        machine = ["-machine", self.board, "-display", "none", "-serial", "none", "-monitor", "none"]
        options = ["-semihosting", "-icount", "shift=0", "-kernel", "driver"]
        return self.run_program("timeout", "300", "qemu-system-arm", *machine, *options, input=input)

    def drive(self, numbers, *arguments):
        return np.frombuffer(self.emulate(bytes([1 + len(arguments)]) + np.float32(numbers).tobytes()), np.float32)


class Float(OnBoard):
    def test_wide_layers(self):
        self.compare(WIDE)

    def test_tokens(self):
        self.compare(CASES["embedding"], "-Os", "-DMODEL_STATIC_SCRATCH")

    def test_every_function(self):
        self.compare(CASES["cell_of_every_function"])

    def test_the_boards_clock_counts_instructions(self):
        (self.folder / "main.c").write_text(r"""#include "board.h"
            int main(void) {
              uint32_t count = 500000, start = board_clock();
              __asm__ volatile("1: subs %0, #1\n bne 1b" : "+r"(count) : : "cc");
              board_print_number(board_nanoseconds_since(start));
              return 0;
            }""")
        self.link("-I", FIRMWARE, "main.c")
        self.assertAlmostEqual(int(self.emulate()), 1000000, delta=80)


class Int8(Quantized, OnBoard):
    def test_a_product_is_exact_with_and_without_the_dsp_instructions(self):
        x, wanted = self.one_product()
        self.export_c()
        for self.board, flags, uses_dsp in [
            ("mps2-an386", [], True),
            ("mps2-an386", ["-O0"], True),
            ("mps2-an500", [], True),
            ("mps2-an385", [], False),
        ]:
            with self.subTest(board=self.board, flags=flags):
                self.build(*flags)
                self.assertEqual(b"\tsmlad\t" in self.run_program("arm-none-eabi-objdump", "-d", "driver"), uses_dsp)
                np.testing.assert_array_equal(self.drive(x).reshape(2, *wanted.shape)[0], wanted)

    def test_clang_uses_the_dsp_instructions_too(self):
        x, wanted = self.one_product()
        self.export_c()
        self.run_program(*CORTEX_M4, *STRICT, "-O2", "-c", "model.c")
        self.assertIn(b"\tsmlad\t", self.run_program("arm-none-eabi-objdump", "-d", "model.o"))
        self.build(model="model.o")
        np.testing.assert_array_equal(self.drive(x).reshape(2, *wanted.shape)[0], wanted)

    def test_standard_cells(self):
        self.compare(INT8_CASES["standard_cells"])

    def test_tokens(self):
        self.compare(INT8_CASES["embedding"], "-Os", "-DMODEL_STATIC_SCRATCH")

    def test_weights_for_each_head(self):
        self.compare(INT8_CASES["weights_for_each_head"])


class Firmware(Workspace):
    def write_sound(self, name, samples, channels=1, rate=8000):
        with wave.open(str(self.folder / name), "wb") as file:
            file.setparams((channels, 2, rate, 0, "NONE", ""))
            file.writeframes(np.asarray(samples).astype("<i2").tobytes())

    def write_words(self):
        """In place of speech, each digit is a tone in noise. Some end with a frame, and some are shorter than one."""
        random = np.random.default_rng(1)
        (self.folder / "data/fsdd/recordings").mkdir(parents=True)
        for digit in range(10):
            for take, length in enumerate([1500, 100, 256, 736, 737, *[900] * 15]):
                samples = 8000 * np.sin(np.arange(length) * (digit + 1) / 4) + random.normal(0, 1000, length)
                self.write_sound(f"data/fsdd/recordings/{digit}_theo_{take}.wav", samples)

    def shell(self, command, status=0):
        path = os.pathsep.join([str(Path(os.environ["GYRE"]).parent), os.environ["PATH"]])
        done = subprocess.run(
            ["bash", "-ec", command], cwd=self.folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertNotIn("warning:", done.stderr if command.startswith("make") else "")
        return done.stdout

    def test_the_manuals_firmware_gives_the_hosts_labels_and_int8_takes_fewer_instructions(self):
        self.write_words()
        (self.folder / "examples").symlink_to(ROOT / "examples")
        (commands,) = (block for block in manual_blocks("embedded.md", "sh") if "examples/firmware" in block)
        self.assertRegex(self.shell(commands), r"7_theo_0.wav: 7\n")

        self.write_sound("stereo.wav", np.zeros(800), channels=2)
        self.write_sound("fast.wav", np.zeros(800), rate=16000)
        self.write_sound("empty.wav", [])
        plain = (self.folder / "data/fsdd/recordings/4_theo_0.wav").read_bytes()
        (self.folder / "titled.wav").write_bytes(plain[:36] + b"LIST\3\0\0\0abc\0" + plain[36:])
        (self.folder / "text.wav").write_text("seven, spoken by nobody")
        others = {
            "titled.wav": "4",
            "stereo.wav": "save it as 16-bit mono PCM",
            "fast.wav": "its sample rate is not the model's; resample it",
            "empty.wav": "it has no samples",
            "text.wav": "it is not a WAV file",
            "none.wav": "it cannot be opened",
        }
        words = "data/fsdd/recordings/*_[0-4].wav"
        names = sorted(str(path.relative_to(self.folder)) for path in self.folder.glob(words))
        (self.folder / "words.txt").write_text("\n".join(names))
        instructions = []
        for model in ("runs/digits", "digits_int8.safetensors"):
            make = f"make -f examples/firmware/Makefile run MODEL={model} RECORDINGS='{words} {' '.join(others)}'"
            printed = self.shell(make, status=2)
            labels = [line["label"] for line in self.predict("words.txt", model)]
            self.assertEqual(len(set(labels)), 10)
            wanted = dict(zip(names, labels, strict=True)) | others
            self.assertEqual(dict(re.findall(r"(?m)^(\S+\.wav): (.*)$", printed)), wanted)
            instructions.append(int(re.search(r"digits_step takes (\d+)", printed)[1]))
        self.assertLess(instructions[1], instructions[0])

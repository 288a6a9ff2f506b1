"""The `gyre` command."""

import os
import signal
import sys

from gyre import _core


def main() -> int:
    # The program handles the signals that it finds at their defaults, and Python has changed these two.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _core.run_program([os.fsencode(word) for word in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())

"""The `truesync` command."""

import signal
import sys

from truesync._native import run_cli


def main() -> None:
    # Python's SIGINT handler only sets a flag, which is not checked until `run_cli` returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_cli(sys.argv))


if __name__ == "__main__":
    main()

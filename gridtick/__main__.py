"""Starts the command line. It imports nothing more until Ctrl-C has been provided for."""

import signal
import sys
from types import FrameType


def main() -> None:
    interrupted = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a shell may have it ignored
        signal.signal(signal.SIGINT, interrupt)
    try:
        from gridtick import cli

        cli.main()
    except BaseException as error:
        # A library that is interrupted as it loads may raise anything, such as an ImportError.
        stopped = interrupted or isinstance(error, KeyboardInterrupt)
        if isinstance(error, SystemExit) or not stopped:
            raise
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    main()

"""Starts the command line. It imports nothing more until Ctrl-C has been provided for."""

import os
import signal
import sys
import threading
from types import FrameType


class _Interrupt(KeyboardInterrupt):
    """Comes again if it is swallowed, as it is by some compiled modules while they load."""

    raised = False
    wanted = True

    def __del__(self) -> None:
        if self.wanted:  # from a thread, since an exception raised in here would be ignored
            threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start()


def _interrupt(number: int, frame: FrameType | None) -> None:
    _Interrupt.raised = True
    raise _Interrupt


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a shell may have it ignored
        signal.signal(signal.SIGINT, _interrupt)
    try:
        from gridtick import cli

        cli.main()
    except BaseException as error:
        _Interrupt.wanted = False
        if _Interrupt.raised:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        # A library that is interrupted as it loads may raise anything, such as an ImportError.
        stopped = _Interrupt.raised or isinstance(error, KeyboardInterrupt)
        if isinstance(error, SystemExit) or not stopped:
            raise
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    main()

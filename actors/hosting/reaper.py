"""A program that clears an embedded Ray away if its owner is killed: `reaper.py FOLDER PID...`.

Most of Ray dies with its owner, but two of its agents spend a minute trying to report that.
"""

import shutil
import sys
from contextlib import suppress

import psutil


def main(folder: str, *pids: str) -> None:
    processes = []  # each knows its start time, so a number that has been reused is left alone
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(pid)))
    sys.stdin.read()  # the owner holds the pipe's other end
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, timeout=1)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

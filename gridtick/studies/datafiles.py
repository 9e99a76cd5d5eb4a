"""The data files that users' classes read in a point, so that it is run again when one changes."""

import ast
import hashlib
import json
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from gridtick.actors.hosting.usercode import Module

READS = "reads.json"
#: By each path as it was given, a digest of its content. None stands for no such file.
Digests = dict[str, str | None]
_READING = ("open", "os.listdir", "os.scandir", "sqlite3.connect")  # Python's audit events
_NOT_DATA = ("/proc/", "/sys/", "/dev/")


def digest(path: str) -> str | None:
    """A folder's is of the names in it. A pipe or a device has none, and is not opened."""
    with suppress(OSError, ValueError):
        if os.path.isdir(path):
            return hashlib.sha256(ascii(sorted(os.listdir(path))).encode()).hexdigest()
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def unchanged(folder: Path, digest_of: Callable[[str], str | None]) -> bool:
    """Whether all that the point in `folder` read is as it was."""
    try:
        reads: Digests = dict(json.loads((folder / READS).read_bytes()))
    except (OSError, ValueError, TypeError):
        return False
    return all(digest_of(path) == then for path, then in reads.items())


def named_in(modules: Sequence[Module], settings: Any) -> list[str]:
    """The files that their text names. A library written in C or Rust opens files unseen."""
    paths = list(_texts(settings))
    for module in modules:
        with suppress(SyntaxError, ValueError):  # a module that is never imported may be broken
            nodes = ast.walk(ast.parse(module.source))
            for text in _texts([node.value for node in nodes if isinstance(node, ast.Constant)]):
                paths += [text, os.path.join(os.path.dirname(module.path), text)]
    return sorted(filter(os.path.isfile, set(paths)))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)


class _Watch:
    def __init__(self, modules: Collection[str], reads: Digests) -> None:
        self.modules = modules
        self.reads = reads
        self.outputs: set[str] = set()

    def is_users(self, frame: FrameType | None) -> bool:
        """Whether their code asked, itself or through a library. An import is not data."""
        while frame:
            name = str(frame.f_globals.get("__name__"))
            if name in self.modules:
                return True
            if name.startswith(("gridtick.", "importlib._bootstrap", "_frozen_importlib")):
                return False
            frame = frame.f_back
        return False

    def note(self, path: str, flags: int) -> None:
        """Before it is opened, so that an edit during the run counts as a change."""
        whole = os.path.abspath(path)
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            self.outputs.add(whole)
        elif path not in self.reads and not (whole in self.outputs or whole.startswith(_NOT_DATA)):
            self.reads[path] = digest(path)


_watches: list[_Watch] = []


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _watches and event in _READING and not isinstance(arguments[0], int):
        for watch in _watches:
            if watch.is_users(sys._getframe().f_back):
                watch.note(os.fsdecode(arguments[0] or "."), arguments[2] if event == "open" else 0)


@cache
def _listen() -> None:
    """Python cannot remove a hook, so it is added once, and only for users' classes."""
    sys.addaudithook(_audit)


@contextmanager
def watching(modules: Collection[str], reads: Digests, named: Iterable[str] = ()) -> Iterator[None]:
    """Adds to `reads` what those modules read meanwhile, and the `named` that they do not write."""
    if modules:
        _listen()
    suspects = {path: digest(path) for path in named}
    _watches.append(watch := _Watch(modules, reads))
    try:
        yield
    finally:
        _watches.remove(watch)
    for path, before in suspects.items():
        if os.path.abspath(path) not in watch.outputs:
            reads.setdefault(path, before)

"""Users' modules travel as source, since pickling a class by value can silently change it."""

import linecache
import sys
from types import ModuleType
from typing import NamedTuple


class Module(NamedTuple):
    name: str
    path: str  # for tracebacks
    source: str


def install(module: Module) -> ModuleType:
    known = sys.modules.get(module.name)
    if known is not None and getattr(known, "__source__", module.source) == module.source:
        return known
    made = sys.modules[module.name] = ModuleType(module.name)
    vars(made).update(__file__=module.path, __source__=module.source)
    lines = module.source.splitlines(keepends=True)
    linecache.cache[module.path] = (len(module.source), None, lines, module.path)
    try:
        exec(compile(module.source, module.path, "exec"), vars(made))
    except BaseException:
        del sys.modules[module.name]
        raise
    return made

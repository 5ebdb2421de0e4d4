"""Each module here defines one kind of host, as `KIND`, and is found by its file name.

A host's name begins with its kind, as in `local` or `wsl:Ubuntu`. Only SSH needs no prefix.
"""

import importlib
import pkgutil
from functools import lru_cache

from gpumon.model.hosts import Host


@lru_cache
def host_named(name: str) -> Host:
    """Return the host of that name. A kind's module is imported only when it is needed."""
    modules = {module.name for module in pkgutil.iter_modules(__path__)}
    for module in (name.partition(":")[0], "ssh"):
        if module in modules:
            kind: type[Host] = importlib.import_module(f"{__name__}.{module}").KIND
            if kind.accepts(name):
                return kind.named(name)
    return Host(name)


LOCAL = host_named("local")

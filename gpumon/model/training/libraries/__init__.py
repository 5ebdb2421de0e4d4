"""Each module here defines one LIBRARY, which is found without being listed anywhere."""

import importlib
import pkgutil
from functools import cache

from gpumon.model.training.library import Library


@cache
def all_libraries() -> tuple[Library, ...]:
    """Return the libraries, with trainers before the frameworks that they run on."""
    modules = [
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    ]
    libraries: list[Library] = [module.LIBRARY for module in modules]
    return tuple(sorted(libraries, key=lambda library: library.framework is not None))


@cache
def libraries_by_package() -> dict[str, Library]:
    return {package: library for library in all_libraries() for package in library.packages}

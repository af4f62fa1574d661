"""First-level models. Each is a module here that sets `SIGNAL`; the module's name switches it on."""

import importlib
import pkgutil

from clicklift.signals.protocol import Signal


def signal_names() -> list[str]:
    modules = pkgutil.iter_modules(__path__)
    return [module.name for module in modules if module.name != "protocol" and module.name[0] != "_"]


def signal_type(name: str) -> type[Signal]:
    return importlib.import_module(f"{__name__}.{name}").SIGNAL

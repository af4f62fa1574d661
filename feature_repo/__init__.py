"""The Feast repository: views of the counters, the point-in-time join and the online store."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType

# Feast imports torch for `to_tensor` alone, which doubles its import time. This defers that to the first use.
_deferred = ModuleType("feast.torch_wrapper")
vars(_deferred)["get_torch"] = partial(import_module, "torch")
sys.modules.setdefault(_deferred.__name__, _deferred)

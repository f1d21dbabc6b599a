"""One module for each known library, named after its top-level package.

A module defines a subclass of `Adapter` as `ADAPTER`, and imports its library only
inside methods. Nothing else needs to name it.
"""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from ..adapter import Adapter, Convention

# NGBoost needs no adapter of its own, but names its validation labels in its own way.
_NGBOOST = Convention("X_val", "Y_val", "val_sample_weight", listed=False)


@cache
def _adapters() -> dict[str, type[Adapter]]:
    names = [module.name for module in iter_modules(__path__)]
    return {name: import_module(f"{__name__}.{name}").ADAPTER for name in names}


def adapter_for(estimator: object) -> Adapter:
    """Return the adapter for the library of `estimator`, or of a parent class."""
    for kind in type(estimator).__mro__:
        adapter = _adapters().get(kind.__module__.partition(".")[0])
        if adapter:
            return adapter(estimator)
    return Adapter(estimator)


def known_conventions() -> list[Convention]:
    """List every way to pass validation sets; other libraries imitate these."""
    known = (each for adapter in _adapters().values() for each in adapter.conventions)
    return [*known, _NGBOOST]

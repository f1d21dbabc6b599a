"""One module for each known library, named after its top-level package.

A module defines a subclass of `Adapter` as `ADAPTER`, and imports its library only
inside methods. Nothing else needs to name it.
"""

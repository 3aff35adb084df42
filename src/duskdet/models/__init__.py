"""The networks: shared blocks, and one package per family.

`family`, `families` and each family's `__init__` need no torch, because prediction reads them too.
"""

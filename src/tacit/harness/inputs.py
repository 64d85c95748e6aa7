"""The names that a host defines before a snippet runs."""

from __future__ import annotations

import keyword
from collections.abc import Mapping
from typing import Any

from tacit.broker.exports import export_data, export_undeclared
from tacit.contracts.declare import Catalog
from tacit.guest import wire

Inputs = Mapping[str, Any] | None


def vet_names(inputs: Inputs, catalog: Catalog) -> None:
    for name in inputs or ():
        if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name) or name.startswith("__"):
            raise ValueError(f"the input {name!r} needs a name that a Python variable can have")
        if name in catalog.api.names():
            raise ValueError(f"the input {name!r} would hide a preloaded name")


def packed(inputs: Mapping[str, Any], catalog: Catalog) -> bytes:
    vet_names(inputs, catalog)
    exported = {}
    for name, value in inputs.items():
        try:
            exported[name] = export_data(catalog, value, lambda other: export_undeclared(catalog, other))
        except TypeError as error:
            raise TypeError(f"the input {name!r}: {error}") from None
        except RecursionError:
            raise ValueError(f"the input {name!r} holds itself, or is nested too deeply") from None
    data = wire.dump(exported) if inputs else b""
    if len(data) > wire.MAX_FRAME - 2**21:
        raise ValueError(f"the inputs are past the limit of {wire.MAX_FRAME >> 20} MiB")
    return data

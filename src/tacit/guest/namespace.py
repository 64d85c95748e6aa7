"""Prepares, once in the template, the world that agent code starts in."""

from __future__ import annotations

import builtins
import os
import random
import secrets
import sys
import warnings
from types import ModuleType
from typing import Annotated, Any

from tacit.contracts import language
from tacit.guest import classified, imports, link, output, pickling, proxies, refinements, wire


def prepare(setup: wire.Setup) -> None:
    names = proxies.build(setup.api) | {
        "Annotated": Annotated,
        "Classified": classified.Classified,
        "Where": refinements.Where,
        "classify": classified.classify,
    }
    api = ModuleType("tacit")
    vars(api).update(names)
    imports.serve_from_broker()
    available = {*language.BUILTINS, "__build_class__", "__debug__"} if setup.safe_mode else set(vars(builtins))
    agent_builtins = {name: value for name, value in vars(builtins).items() if name in available}
    agent_builtins |= names | output.HELPERS | refinements.HELPERS
    agent_builtins["print"] = output.print
    agent_builtins["__import__"] = imports.importer(api, setup.packages, safe_mode=setup.safe_mode)

    # Dataclasses and pickling look the module up by name, so it has to be the real __main__.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = agent_builtins
    pickling.use_builtins(agent_builtins)
    handles = [value for value in names.values() if isinstance(value, type) and issubclass(value, proxies.Handle)]
    methods = [method for handle in handles for method in vars(handle).values() if callable(method)]
    generators: Any = (random.random, secrets.choice)
    pickling.inherit(api, *names.values(), *methods, *(method.__self__ for method in generators))

    link.before_request.append(output.stdout.flush)
    sys.stdout = sys.stderr = output.stdout
    sys.unraisablehook = lambda _: None
    warnings.simplefilter("ignore")
    # os.path.relpath asks for it, and the kernel will not say.
    os.getcwd = lambda: setup.directory

"""Prepares, once in the template, the world that agent code starts in."""

from __future__ import annotations

import builtins
import random
import secrets
import sys
import warnings
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

from tacit.contracts import language
from tacit.guest import attributes, classified, facades, link, output, pickling, proxies, refinements, standins
from tacit.guest.disk import places

if TYPE_CHECKING:
    from tacit.sandbox.messages import Setup


def prepare(setup: Setup) -> None:
    names = proxies.build(setup.api) | {
        "Annotated": Annotated,
        "Classified": classified.Classified,
        "Where": refinements.Where,
        "classify": classified.classify,
    }
    api = ModuleType("tacit")
    vars(api).update(names)
    available = {*language.BUILTINS, "__build_class__", "__debug__"} if setup.safe_mode else set(vars(builtins))
    agent_builtins = {name: value for name, value in vars(builtins).items() if name in available}
    agent_builtins |= names | output.HELPERS | refinements.HELPERS | (attributes.BUILTINS if setup.safe_mode else {})
    agent_builtins["print"] = output.print
    agent_builtins["__import__"] = facades.importer(api, setup.packages, safe_mode=setup.safe_mode)

    # Dataclasses and pickling look the module up by name, so it has to be the real __main__.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = agent_builtins
    pickling.use_builtins(agent_builtins)
    handles = [value for value in names.values() if isinstance(value, type) and issubclass(value, proxies.Handle)]
    methods = [method for handle in handles for method in vars(handle).values() if callable(method)]
    generators: Any = (random.random, secrets.choice)
    pickling.inherit(*attributes.BUILTINS.values(), builtins.open, output.stdout)
    pickling.inherit(api, *names.values(), *methods, *(method.__self__ for method in generators))

    link.before_request.append(output.stdout.flush)
    sys.stdout = sys.stderr = output.stdout
    sys.unraisablehook = lambda _: None
    sys.stdin, sys.argv = standins.NoInput(), ["snippet"]


def finish(setup: Setup, installation: list[str]) -> None:
    """Once the template has imported all that it will."""
    # What libraries have to say to their own developers would cost the model tokens, and no snippet can act on it.
    warnings.simplefilter("ignore")
    warnings.filterwarnings("default", category=UserWarning, module="__main__")
    places.start(setup.directory, installation)

"""What the configuration asks of sandboxes."""

from __future__ import annotations

import importlib.util
import os

from tacit.config import Config, ConfigError
from tacit.contracts.api import Api
from tacit.guest.wire import transportable
from tacit.sandbox.messages import Setup
from tacit.storage import state_folder

# A template would find this out too, but only after start-up, and only if the threads are there from the import on.
_CANNOT_WORK = {
    "polars": "it keeps threads running, which a fork does not copy. Use pandas and pyarrow, or run it as a command",
}


def setup_for(config: Config, api: Api) -> Setup:
    library = config.library_config
    for name in library.allowed_imports:
        top = name.partition(".")[0]
        where = f"{config.source}: " * bool(config.source) + "libraryConfig.allowedImports"
        if importlib.util.find_spec(top) is None:
            raise ConfigError(f"{where}: {name} is not installed beside tacit")
        if top in _CANNOT_WORK:
            raise ConfigError(f"{where}: {name} cannot work in the sandbox: {_CANNOT_WORK[top]}")
    roots = [transportable(os.path.realpath(root)) for root in library.allowed_roots or ["."]]
    return Setup(
        api,
        config.safe_mode,
        library.allowed_imports,
        config.memory_limit_mb,
        directory=roots[0],
        hidden=(*roots, transportable(os.path.realpath(state_folder()))),
        may_be_unconfined=config.unconfined_snippets,
    )

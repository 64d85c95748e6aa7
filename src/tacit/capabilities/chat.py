"""`chat`: the operator's trusted model, which may read classified text. docs/trusted-model.md has the rules."""

from __future__ import annotations

from tacit.contracts.capability import Functions, pure
from tacit.contracts.context import Environment

_FLAGS = "--llm-base-url and --llm-model (and --llm-api-key if it needs one), or libraryConfig.llm"


class Chat(Functions):
    @classmethod
    def prepare(cls, environment: Environment) -> None:
        """Now, since a function under `map` could otherwise decide whether the next plain call has to load it."""
        if _is_configured(environment):
            from tacit.capabilities.network.completion import TrustedModel

            environment.shared(TrustedModel)

    @classmethod
    def describe(cls, environment: Environment) -> str | None:
        return "" if _is_configured(environment) else None

    def before(self) -> None:
        """Raise what does not depend on the message, so that a classified one gets a plain error too."""
        if not _is_configured(self.context):
            raise RuntimeError(f"chat needs a trusted model, and none is configured. Ask the user to set {_FLAGS}.")

    @pure
    def chat(self, message: str) -> str:
        """Ask the operator's trusted model, which is not a public place. Classified in, Classified out."""
        self.before()
        from tacit.capabilities.network.completion import TrustedModel

        return self.context.shared(TrustedModel).complete(self.context, message)


def _is_configured(environment: Environment) -> bool:
    llm = environment.config.library_config.llm
    return bool(llm and llm.base_url and llm.model)

"""How the arguments of a call meet the parameters of a function."""

from __future__ import annotations

import ast
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from msgspec import Struct, structs

from tacit.contracts.api import Operation

T = TypeVar("T")


class Signature(Struct, frozen=True):
    positional: tuple[str, ...]
    keyword_only: tuple[str, ...] = ()
    optional: frozenset[str] = frozenset()
    positional_only: int = 0  # how many of the first take no keyword
    rest: str = ""  # the name of `*args`
    rest_keywords: str = ""  # and of `**kwargs`

    def bound(self) -> Signature:
        """That of a method, once it has its `self`."""
        return structs.replace(self, positional=self.positional[1:], positional_only=max(self.positional_only - 1, 0))

    def takes_keyword(self, name: str) -> bool:
        return name in self.keyword_only or name in self.positional[self.positional_only :]


class Binding(Struct, Generic[T]):
    """Python raises TypeError if there is a `surplus`, or if anything is `missing`."""

    named: dict[str, T]
    rest: list[T]
    rest_keywords: dict[str, T]
    unfilled: list[str]  # the parameters that got no argument
    missing: list[str]  # those of them that have no default
    surplus: str  # in words, the first argument that has no place

    @property
    def problem(self) -> str:
        return self.surplus or (f"is missing the argument `{self.missing[0]}`" if self.missing else "")


def bind(signature: Signature, positional: Sequence[T], keywords: Mapping[str, T]) -> Binding[T]:
    names, most, surplus = signature.positional, len(signature.positional), ""
    named, rest, others = dict(zip(names, positional, strict=False)), list(positional[most:]), {}
    if rest and not signature.rest:
        surplus = f"takes at most {most} positional argument{'s' * (most != 1)}, not {len(positional)}"
    for name, value in keywords.items():
        if not signature.takes_keyword(name):
            others[name] = value
            if not signature.rest_keywords:
                surplus = surplus or f"has no parameter `{name}`"
        elif name in named:
            surplus = surplus or f"gets `{name}` twice"
        else:
            named[name] = value
    if len(named) == most + len(signature.keyword_only):
        return Binding(named, rest, others, [], [], surplus)
    unfilled = [name for name in (*names, *signature.keyword_only) if name not in named]
    return Binding(
        named, rest, others, unfilled, [name for name in unfilled if name not in signature.optional], surplus
    )


def signature_of(written: ast.arguments) -> Signature:
    positional = tuple([each.arg for each in (*written.posonlyargs, *written.args)])
    return Signature(
        positional,
        tuple([each.arg for each in written.kwonlyargs]),
        frozenset(defaults_of(written)),
        len(written.posonlyargs),
        written.vararg.arg if written.vararg else "",
        written.kwarg.arg if written.kwarg else "",
    )


def defaults_of(written: ast.arguments) -> dict[str, ast.expr]:
    """In the order in which Python evaluates them."""
    if not (written.defaults or written.kw_defaults):
        return {}
    positional = [*written.posonlyargs, *written.args]
    pairs: list[tuple[ast.arg, Any]] = [
        *zip(positional[len(positional) - len(written.defaults) :], written.defaults, strict=True),
        *zip(written.kwonlyargs, written.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default}


def parameters_of(written: ast.arguments) -> list[ast.arg]:
    listed = (*written.posonlyargs, *written.args, written.vararg, *written.kwonlyargs, written.kwarg)
    return [each for each in listed if each]


def bind_operation(operation: Operation, positional: Sequence[T], keywords: Mapping[str, T]) -> Binding[T]:
    """For a call of the API, where a keyword may have another spelling."""
    spelled = {operation.aliases.get(name, name): value for name, value in keywords.items()}
    binding = bind(_declared(operation), positional, spelled)
    if len(spelled) < len(keywords):
        twice = next(name for spelling, name in operation.aliases.items() if {spelling, name} <= keywords.keys())
        binding.surplus = f"gets `{twice}` twice"
    return binding


@functools.lru_cache(maxsize=1024)
def _declared(operation: Operation) -> Signature:
    parameters = operation.parameters
    return Signature(
        tuple(each.name for each in parameters if not each.keyword_only),
        tuple(each.name for each in parameters if each.keyword_only),
        frozenset(each.name for each in parameters if not each.required),
    )

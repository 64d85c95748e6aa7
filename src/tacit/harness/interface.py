"""The model's manual: the language, the API as its classes declare it, and the policy in force."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec import structs

from tacit.config import Config
from tacit.contracts import language
from tacit.contracts.api import HandleType, Operation, Type
from tacit.contracts.capability import Declared
from tacit.contracts.context import Environment
from tacit.contracts.declare import Catalog
from tacit.harness import guide, signatures
from tacit.harness.signatures import Detail, listed
from tacit.terminal import one_line

# A class whose members take more characters than this is shown as an index.
_LARGE_CLASS = 3000
_BUILT_IN = ("FileSystem", "FileEntry", "Network", "Exec")


def interface(catalog: Catalog, environment: Environment, topic: str | None = None) -> str:
    """The whole manual, or one class, method or function in full. An unknown topic raises LookupError."""
    catalog.refresh()
    if topic and topic.strip():
        return _Manual(catalog, environment, set()).topic(topic)
    return _Manual(catalog, environment, _unusable(environment.config)).overview()


def _unusable(config: Config) -> set[str]:
    """The operations and options of built-in capabilities that this policy would refuse every time."""
    library = config.library_config
    needs = {
        "post_classified secret_headers": library.classified_hosts,
        "write_classified": library.classified_write,
        "run_classified": not library.unconfined_commands,
        "ports": library.listen_ports or config.ask,
    }
    return {name for names, is_usable in needs.items() if not is_usable for name in names.split()}


def _without(names: set[str], handle: HandleType) -> HandleType:
    def pruned(operation: Operation) -> Operation:
        parameters = tuple(each for each in operation.parameters if each.name not in names)
        classified_by = "" if operation.classified_by in names else operation.classified_by
        return structs.replace(operation, parameters=parameters, classified_by=classified_by)

    operations = {name: pruned(each) for name, each in handle.operations.items() if name not in names}
    return structs.replace(handle, operations=operations)


class _Manual:
    def __init__(self, catalog: Catalog, environment: Environment, unusable: set[str]) -> None:
        self._catalog, self._config = catalog, environment.config
        pruned = {name: _without(unusable, each) for name, each in catalog.api.handles.items() if name in _BUILT_IN}
        self._api = structs.replace(catalog.api, handles=catalog.api.handles | pruned)
        self._records = catalog.api.records | catalog.typed_dicts
        handles = [cls for cls in catalog.classes.values() if issubclass(cls, Declared)]
        policies = {cls: cls.describe(environment) for cls in dict.fromkeys([*catalog.declared, *handles])}
        self._policies = {cls: policy for cls, policy in policies.items() if policy is not None}
        library = self._config.library_config
        operations = (each for cls in self._policies for each in self._operations_of(cls))
        self._can_be_tainted = bool(
            environment.is_tainted()
            or any((library.private_paths, library.private_hosts, library.mcp_servers, self._config.plugins))
            or any(operation.raises_flags or operation.requires for operation in operations)
        )
        self._functions = [offered for each in listed(self._api.functions.values()) for offered in self._offered(each)]

    def overview(self) -> str:
        config = self._config
        rules = [guide.SAFE_MODE if config.safe_mode else guide.UNSAFE_MODE]
        rules += [guide.SESSIONS] if config.session_enabled else []
        stub = _fenced(self._stub())
        policy = "\n".join(["## Policy in force", *(f"- {line}" for line in self._policy())])
        has_files = any(function.name == "request_filesystem" for function in self._functions)
        basics = "\n".join([guide.SCOPES, *[guide.FILES] * has_files, *rules])
        writes = has_files and config.library_config.classified_write
        classified = " ".join([guide.CLASSIFIED, *[guide.CLASSIFIED_FILES] * writes])
        taint = [guide.TAINT] if self._can_be_tainted else []
        return "\n\n".join([basics, classified, guide.WHERE, *taint, f"{guide.API}\n{stub}", policy])

    def topic(self, topic: str) -> str:
        name = topic.strip().removesuffix("()")
        prose = {"imports": self._imports(), "taint": guide.TAINT}
        prose |= dict.fromkeys(
            ("Classified", "classify", "map", "flat_map", "zip"), f"{guide.CLASSIFIED} {guide.CLASSIFIED_FILES}"
        )
        prose |= dict.fromkeys(("Where", "Annotated"), guide.WHERE)
        types, operations = self._topics()
        if name in types:
            return _fenced(self._class_in_full(types[name]))
        if name in operations:
            return _fenced(self._operations_in_full(operations[name]))
        if name.removeprefix("Classified.") in prose:
            return prose[name.removeprefix("Classified.")]
        from difflib import get_close_matches

        near = get_close_matches(name[:100], [*types, *operations, *prose], 3)
        advice = f"Did you mean {' or '.join(near)}?" if near else "A topic is a class, Class.method or a function."
        raise LookupError(f"The interface has no topic {name[:100]!r}. {advice}")

    def _operations_of(self, cls: type) -> Iterable[Operation]:
        handle = self._api.handles.get(cls.__name__)
        return handle.operations.values() if handle else ()

    def _offered(self, function: Operation) -> Iterator[Operation]:
        """The function if it is on offer. A request that selects among classes comes once for each."""
        if not function.selects:
            yield from [function] if self._catalog.homes[function.name] in self._policies else []
        for value, handle in function.selects.items():
            if self._catalog.classes[handle] in self._policies:
                first = structs.replace(function.parameters[0], type=Type("literal", values=(value,)))
                parameters, returns = (first, *function.parameters[1:]), Type("handle", name=handle)
                yield structs.replace(function, parameters=parameters, returns=returns, selects={value: handle})

    def _stub(self) -> list[str]:
        """Each function, followed by the classes that it is the first to mention."""
        lines: list[str] = []
        seen: set[str] = set()
        for function in self._functions:
            classes = [line for name in self._reached([function], seen) for line in self._class(name, "brief")]
            lines += [*signatures.operation_lines([function], "brief"), *signatures.option_lines([function], "brief")]
            lines += [*classes, ""] if classes else []
        return [*lines, *(signatures.error_line(self._api.errors[name], "brief") for name in self._errors())]

    def _class(self, name: str, detail: Detail) -> list[str]:
        if name in self._api.errors:
            return [signatures.error_line(self._api.errors[name], detail)]
        if name in self._records:
            return [signatures.record_line(self._records[name], detail, is_dict=name not in self._api.records)]
        handle = self._api.handles[name]
        if detail == "brief" and self._is_large(name):
            return signatures.index_lines(handle)
        options = signatures.option_lines(listed(handle.operations.values()), detail)
        return [*signatures.handle_lines(handle, detail), *(f"  {line}" for line in options)]

    def _class_in_full(self, name: str) -> list[str]:
        handle = self._api.handles.get(name)
        if handle is None:
            names = self._reached_by([Type("record", name=name)], set(), False) if name in self._records else [name]
            return [line for each in names for line in self._class(each, "full")]
        requests = [each for each in self._functions if each.is_request and each.returns.name == name]
        lines = [*signatures.operation_lines(requests, "full"), *self._class(name, "full")]
        return self._with_records(lines, listed(handle.operations.values()))

    def _operations_in_full(self, operations: list[Operation]) -> list[str]:
        lines = []
        for operation in operations:
            own = [*signatures.operation_lines([operation], "full"), *signatures.option_lines([operation], "full")]
            lines += [f"class {operation.owner}:", *(f"  {line}" for line in own)] if operation.owner else own
        return self._with_records(lines, operations)

    def _with_records(self, lines: list[str], operations: list[Operation]) -> list[str]:
        reached = self._reached(operations, set(self._api.handles))
        return [*lines, *(line for record in reached for line in self._class(record, "full"))]

    def _is_large(self, name: str) -> bool:
        return sum(map(len, signatures.handle_lines(self._api.handles[name], "brief"))) > _LARGE_CLASS

    def _reached(self, operations: Iterable[Operation], seen: set[str], *, all_of: bool = False) -> Iterator[str]:
        """The classes that these mention, and so on. Only `all_of` looks into one that is shown as an index."""
        for operation in operations:
            kinds = [operation.returns, *(each.type for each in operation.parameters if each.listed)]
            yield from self._reached_by(kinds, seen, all_of)

    def _reached_by(self, kinds: Iterable[Type], seen: set[str], all_of: bool) -> Iterator[str]:
        for kind in kinds:
            yield from self._reached_by(kind.args, seen, all_of)
            if not kind.name or kind.name in seen or kind.kind == "any":
                continue
            seen.add(kind.name)
            if kind.name in self._records:
                yield kind.name
                yield from self._reached_by(self._records[kind.name].fields.values(), seen, all_of)
            elif self._catalog.classes[kind.name] in self._policies:
                handle = self._api.handles[kind.name]
                yield kind.name
                if all_of or not self._is_large(kind.name):
                    yield from self._reached_by(handle.fields.values(), seen, all_of)
                    yield from self._reached(listed(handle.operations.values()), seen, all_of=all_of)

    def _errors(self) -> list[str]:
        return list(dict.fromkeys(error.__name__ for cls in self._policies for error in cls.errors))

    def _topics(self) -> tuple[dict[str, str], dict[str, list[Operation]]]:
        """Classes and operations, under each name that a model might try."""
        types = {name: name for name in [*self._reached(self._functions, set(), all_of=True), *self._errors()]}
        operations: dict[str, list[Operation]] = {}
        for function in self._functions:
            operations.setdefault(function.name, []).append(function)
            types = function.selects | types
        for alias, name in types.items():
            for method in listed(self._api.handles[name].operations.values()) if name in self._api.handles else []:
                operations[f"{alias}.{method.name}"] = [method]
                if alias == name:
                    operations.setdefault(method.name, []).append(method)
        return types, operations

    def _imports(self) -> str:
        modules = ", ".join([*sorted(language.MODULES), *self._config.library_config.allowed_imports])
        return f"Importable: {modules}.\n{guide.IMPORTS}"

    def _policy(self) -> Iterator[str]:
        config = self._config
        yield from dict.fromkeys(one_line(" ".join(policy.split())) for policy in self._policies.values() if policy)
        if packages := config.library_config.allowed_imports:
            yield f"Also importable: {', '.join(packages)}."
        if config.ask:
            yield "Other roots, hosts and commands need the user's approval."
        yield (
            f"A snippet gets {config.execution_timeout_ms / 1000:g} s, {config.memory_limit_mb} MB, "
            f"{language.MAX_CODE_BYTES >> 20} MiB of code and 10 MiB of output."
        )


def _fenced(lines: list[str]) -> str:
    # Names and defaults can come from outside too.
    return "\n".join(["```pyi", "\n".join(map(one_line, lines)).rstrip("\n"), "```"])

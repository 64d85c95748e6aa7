"""All that a function could read or change, by its text and that of the functions that it names."""

from __future__ import annotations

import ast

from tacit.checker.proofs.predicates import typehints
from tacit.checker.proofs.state import heap, names, summaries
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.unfollowed import releasing
from tacit.checker.python import mutation
from tacit.checker.python.special_methods import CONSTRUCTING

# What these return is new, or is no container.
_MAKERS = frozenset(
    {"dict", "int", "len", "list", "set", "sorted", "str"}
    | {f"collections.{name}" for name in ("Counter", "defaultdict", "deque")}
)


def _library_paths(m: Machine, facts: summaries.Summary, frame: s.Frame) -> dict[str, str]:
    """By name, what a function's variables stand for, where that is a library's or the API's."""
    found = dict(facts.imports)
    for name in facts.free:
        key = frame.key(name)
        for case in v.cases(m.state.store.get(key) or (key[0] == s.GLOBALS and names.preloaded(m, name)) or v.NULL):
            if isinstance(case, v.Library | v.ApiFunction):
                found[name] = case.name if isinstance(case, v.Library) else f"tacit.{case.operation.name}"
    return found


def _path(node: ast.expr, paths: dict[str, str]) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_path(node.value, paths)}.{node.attr}"
    return paths.get(node.id, "") if isinstance(node, ast.Name) else ""


def _is_mutator(path: str) -> bool:
    """A method, as in `list.append(items, 1)`, is in the summary already, and may only seem to belong to this path."""
    return summaries.is_mutator(path) and path.rpartition(".")[2] not in mutation.CONTAINER_METHODS


class Footprint:
    """A function with all those that it names, taken together."""

    def __init__(self, m: Machine, node: summaries.ScopeNode, frame: s.Frame) -> None:
        self.parts: list[tuple[summaries.ScopeNode, s.Frame]] = [(node, frame)]
        self.reads: dict[s.Key, None] = {}
        self.paths: set[str] = set()  # of the library's things that it may name
        self.is_refined = self.is_recursive = self.mutates = False
        self._capabilities: bool | None = None
        seen = {(node, frame)}
        for part, scope in self.parts:
            m.step(3)
            facts = summaries.summary(part)
            keys = [scope.key(name) for name in facts.free]
            self.reads |= dict.fromkeys(keys)
            named = [each for key in keys for each in v.cases(m.state.store.get(key, v.NULL))]
            classes = m.session.classes.values()
            named += [member for cls in classes for name, member in cls.members.items() if name in facts.attributes]
            paths = _library_paths(m, facts, scope)
            self.paths.update(
                paths.values(), (f"{path}.{name}" for path in paths.values() for name in facts.attributes)
            )
            self.mutates |= (
                any(map(summaries.is_mutator, paths.values()))
                or facts.makers is None
                or any(_path(each, paths) not in _MAKERS for each in facts.makers)
            )
            for value in named:
                self.is_refined |= typehints.mentions_where(value) or typehints.is_refined(m, value)
                members = [value.find(name) for name in CONSTRUCTING] if isinstance(value, v.Class) else [value]
                for member in members:
                    if isinstance(member, v.Function):
                        self.is_recursive |= member.node is node
                        if (member.node, member.frame) not in seen:
                            seen.add((member.node, member.frame))
                            self.parts.append((member.node, member.frame))
            self.is_refined |= any(names.refined_function(m, scope, name) for name in facts.free)
        self.summaries = [summaries.summary(part) for part, _ in self.parts]
        self.is_refined |= "tacit.Where" in self.paths
        self.mutates |= any(map(_is_mutator, self.paths))
        self.names_api = any(f"tacit.{name}" in self.paths for name in m.world.api.functions)
        self.has_effects = self.mutates or any(each.writes or each.stored_attributes for each in self.summaries)

    @staticmethod
    def of(m: Machine, node: summaries.ScopeNode, frame: s.Frame) -> Footprint:
        if (node, frame) not in m.reaches:
            m.reaches[node, frame] = Footprint(m, node, frame)
        found: Footprint = m.reaches[node, frame]
        return found

    def uses_capabilities(self, m: Machine) -> bool:
        if self._capabilities is None:
            api, own = m.world.api, {part for part, _ in self.parts}
            methods = {name for handle in api.handles.values() for name in handle.operations}
            self._capabilities = (
                self.names_api
                or any(not methods.isdisjoint(each.attributes) for each in self.summaries)
                or (
                    bool(m.calls.direct or m.calls.indirect)
                    and any(
                        not own >= {*m.calls.indirect.get(node, ()), *m.calls.direct.get(node, ())}  # type: ignore[call-overload]
                        for part in own
                        for node in ast.walk(part)
                    )
                )
            )
        return self._capabilities

    def apply(self, m: Machine) -> None:
        """Forget all that the code could change."""
        store = m.state.store
        for key in self.reads:
            value = store.get(key)
            if isinstance(value, v.Class):
                releasing.release_methods(m, value)
            elif not isinstance(value, v.Function | v.Hint | v.Where | v.Handle | v.Library | None):
                m.release(value)
        if not self.has_effects:
            return
        for (_, frame), facts in zip(self.parts, self.summaries, strict=True):
            for name in sorted(facts.writes):
                keys = [frame.key(name), (s.GLOBALS, name)] if name in facts.global_names else [frame.key(name)]
                keys += [key for original in frame.originals if (key := original.key(name)) in store]
                for key in keys:
                    m.release(store.get(key, v.NULL))
                    store[key] = v.opaque()
            heap.forget_attributes(m, facts.stored_attributes)
        if self.mutates:
            heap.forget_reachable(m)
        if not self.paths.isdisjoint(("setattr", "delattr")):
            heap.forget_attributes(m, None)

"""The abstract state: one mutable table with an undo trail, so that a branch costs only what it changes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, Literal

from tacit.checker.reach.state.slots import COUNT, SHAPE, Slot
from tacit.checker.reach.state.values import MANY, Cell, Temporary, Value, join

Owner = Cell | Temporary | Literal["globals", "session", "call"]
Key = tuple[Owner, Slot]
Delta = dict[Key, Value]  # a state, as its differences from an earlier one

CROWD = 32


class Store:
    def __init__(self, slots: Delta) -> None:
        self._slots = defaultdict(frozenset, slots)
        self.peek: Callable[[Key], Value] = self._slots.__getitem__  # a read that is not noted
        self.live = True  # False where no execution can get
        self.trail: list[tuple[Key, Value]] = []  # each write, with the value that it replaced
        self.reads: list[tuple[Key, Value]] = []
        self.log: list[tuple[Key, Value]] = []  # every value written while a handler is watching, never undone
        self._assigned: dict[Key, tuple[int, object, Value]] = {}  # with its place and its entry in the trail
        self.watchers = 0
        self.crowding = 0  # the atoms that additions to large values have had to copy

    def get(self, owner: Owner, slot: Slot) -> Value:
        key = (owner, slot)
        value = self._slots[key]
        self.reads.append((key, value))
        return value

    def shape(self, owner: Owner) -> frozenset[Slot]:
        """The slots that an owner has. They are kept as if they were a value, so that branches join them alike."""
        return self.get(owner, SHAPE)  # type: ignore[return-value]

    def extend_shape(self, owner: Owner, slots: Iterable[Slot]) -> None:
        self.set((owner, SHAPE), self._slots[owner, SHAPE].union(slots))  # type: ignore[arg-type]

    def set(self, key: Key, value: Value) -> None:
        self.trail.append((key, self._slots[key]))
        self._slots[key] = value
        if self.watchers:
            self.log.append((key, value))

    def assign(self, key: Key, value: Value) -> None:
        self.set(key, value)
        self._assigned[key] = len(self.trail) - 1, self.trail[-1], value

    def variable(self, key: Key, mark: int) -> Value:
        """What was assigned since `mark` does not depend on the state there, so reading it is not noted.

        That spares most loops a second turn.
        """
        if last := self._assigned.get(key):
            place, entry, value = last
            if mark <= place < len(self.trail) and self.trail[place] is entry and self._slots[key] is value:
                return value
        return self.get(*key)

    def add(self, key: Key, value: Value) -> None:
        if old := self._slots[key]:
            value = join(old, value)
        if len(value) > CROWD:
            self.crowding += len(value)
        self.set(key, value)

    def apply(self, delta: Delta) -> None:
        self.trail += zip(delta, map(self.peek, delta), strict=True)
        self._slots.update(delta)
        if self.watchers:
            self.log += delta.items()

    def since(self, mark: int) -> Delta:
        slots = self._slots
        return {key: slots[key] for key, _ in self.trail[mark:]}

    def undo(self, mark: int) -> None:
        self._slots.update(reversed(self.trail[mark:]))
        del self.trail[mark:]
        self.live = True

    def merge(self, deltas: list[Delta]) -> Delta:
        """The join of states that all differ from the present one."""
        if len(deltas) == 1:
            return deltas[0]
        merged: Delta = {}
        for delta in deltas:
            both = {key: join(merged[key], delta[key]) for key in merged.keys() & delta.keys()}
            merged |= delta | both
        for key in merged.keys() - set(deltas[0]).intersection(*deltas) if deltas else ():
            merged[key] = join(self.peek(key), merged[key])
        return merged

    def weakened(self, writes: Iterable[tuple[Key, Value]]) -> Delta:
        """The state in which any of the writes may have happened."""
        merged: Delta = {}
        for key, value in writes:
            merged[key] = join(merged.get(key) or self.peek(key), value)
        return merged

    def collected(self, delta: Delta, rename: Callable[[Cell], Cell] | None = None, *, many: bool = False) -> Delta:
        """A state less what nothing reaches any more, with the cells born in it renamed.

        Only the delta can refer to those, so this is exact. It frees their places to make single, fresh objects
        again, which keeps this turn of a loop, or this call, apart from earlier ones.
        """
        born: dict[Any, list[Key]] = {key[0]: [] for key in delta if key[1] is COUNT and not self.peek(key)}
        kept: Delta = {}
        for key, value in delta.items():
            owner = key[0]
            if owner in born:
                born[owner].append(key)
            elif not (isinstance(owner, Temporary) and owner.done):
                kept[key] = value
        if not born:
            return kept
        names: dict[Cell, Cell] = {}
        work = list(kept.values())
        while work:
            for atom in work.pop():
                if type(atom) is Cell and atom in born and atom not in names:
                    names[atom] = rename(atom) if rename else atom
                    work += [delta[key] for key in born[atom]]
        if rename is None:
            return kept | {key: delta[key] for cell in names for key in born[cell]}
        if not names:
            return kept
        old = frozenset(names)

        def renamed(value: Value) -> Value:
            return (
                value
                if old.isdisjoint(value)
                else frozenset([names.get(atom, atom) if type(atom) is Cell else atom for atom in value])
            )

        kept = {key: renamed(value) for key, value in kept.items()}
        for cell, twin in names.items():
            for key in born[cell]:
                target = (twin, key[1])
                there = kept.get(target) or self.peek(target)
                kept[target] = MANY if key[1] is COUNT and (many or there) else join(there, renamed(delta[key]))
        return kept

    def folded(self, delta: Delta, most: int) -> Delta:
        """A slot that grows past `most` atoms, such as the items of a log, takes new cells into its old ones."""
        work = [(key[0], key) for key, value in delta.items() if len(value) > most]
        owned: dict[Any, list[Key]] = {}
        for key in delta if work else ():
            owned.setdefault(key[0], []).append(key)
        names: dict[Cell, Cell] = {}
        while work:
            owner, key = work.pop()
            there = self.peek((owner, key[1]))
            old = {_likeness(atom): atom for atom in there if type(atom) is Cell}
            for atom in delta[key] - there if old else ():
                if type(atom) is Cell and atom not in names and _likeness(atom) in old and not self.peek((atom, COUNT)):
                    names[atom] = old[_likeness(atom)]
                    work += [(names[atom], inner) for inner in owned.get(atom, ())]
        return self.collected(delta, lambda cell: names.get(cell, cell)) if names else delta


def _likeness(cell: Cell) -> tuple[Any, ...]:
    return cell.kind, cell.detail, cell.custom, cell.vault

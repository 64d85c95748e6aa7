"""Containers and objects: their lengths, contents and attributes, and what a change to one means for its aliases."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, assert_never

from tacit.checker.proofs.logic import terms as t
from tacit.checker.proofs.logic.terms import Node, Term
from tacit.checker.proofs.state import classes
from tacit.checker.proofs.state import store as s
from tacit.checker.proofs.state import values as v
from tacit.checker.proofs.state.machine import Machine
from tacit.checker.proofs.state.store import ERA, ITEM, KEYS, LENGTH, MADE, VALUES
from tacit.checker.proofs.state.values import Value

MAX_EXACT = 256
_MAX_SAMPLES = 64


def new_object(m: Machine) -> Node:
    term = t.new_object()
    m.state.store[term, MADE] = v.TRUE
    return term


def new_box(
    m: Machine,
    kind: str,
    keys: v.Contents,
    length: Term | None = None,
    values: v.Contents = v.EMPTY,
    frozen: bool = False,
) -> v.Container:
    """A list's items and a set's are its `keys`."""
    box = v.Container(new_object(m), kind, frozen)
    if length is None:
        length = v.natural() if keys.exact is None else len(keys.exact)
    m.state.store[box.term, LENGTH] = v.Int(length)
    m.state.store[box.term, KEYS] = keys
    if is_mapping(box):
        m.state.store[box.term, VALUES] = values
    return box


def unknown_box(m: Machine, kind: str, keys: v.Contents | None = None, values: v.Contents | None = None) -> v.Container:
    """A container that the code may also hold under other names."""
    box = v.Container(t.variable(t.INT), kind)
    box.term.axiom = t.eq(t.kind(box.term), t.IS_OTHER)
    m.state.store[box.term, LENGTH] = v.Int(v.natural())
    m.state.store[box.term, KEYS] = keys or v.anything()
    if is_mapping(box):
        m.state.store[box.term, VALUES] = values or v.anything()
    return box


def is_mapping(box: v.Container) -> bool:
    return box.kind in ("dict", "counter", "growing")


def contents(m: Machine, box: v.Container, slot: str = KEYS) -> v.Contents:
    found = m.state.store.get((box.term, slot))
    return found if isinstance(found, v.Contents) else v.anything()


def unordered(found: v.Contents) -> v.Contents:
    return v.Contents(None, s.samples(found))


def stored_length(m: Machine, owner: Term) -> Term:
    found = m.state.store.get((owner, LENGTH))
    if not isinstance(found, v.Int):
        found = m.state.store[owner, LENGTH] = v.Int(v.natural())
    return found.term


def identity(m: Machine, value: Value) -> Term:
    """The term that an opaque reference to the value would have."""
    match value:
        case v.Int() | v.Bool():
            return t.boxed(v.as_int(value) or 0)
        case v.Null():
            return t.NONE
        case v.Str(term):
            m.assume(t.eq(t.kind(term), t.IS_TEXT))
            return term
        case v.Either(test, yes, no):
            return t.ite(test, identity(m, yes), identity(m, no))
        case v.Opaque(term) | v.Record(term) | v.Container(term) | v.Instance(term) | v.Handle(term):
            return term
    fresh = t.variable(t.INT)
    if not isinstance(value, v.Real):
        fresh.axiom = t.eq(t.kind(fresh), t.IS_OTHER) if isinstance(value, v.Tuple) else True
    elif value.nan is False:
        kind = t.ite(value.whole, t.IS_INT, t.IS_FLOAT)
        fresh.axiom = t.and_(t.eq(t.kind(fresh), kind), t.eq(t.number(fresh), value.term))
    return fresh


def is_reachable(m: Machine, owner: Any) -> bool:
    """Whether code could get at it through a value that the prover has lost."""
    return type(owner) is Node and (owner.op != "object" or owner in m.session.shared)


def may_alias(m: Machine, one: Any, other: Any) -> bool:
    if not (is_reachable(m, one) and is_reachable(m, other)) or one.op == other.op == "object":
        return False
    made, unknown = (one, other) if one.op == "object" else (other, one)
    return not (made.op == "object" and unknown.op == "var" and unknown.newest < made.newest)


def change(m: Machine, owner: Term, resize: Callable[[Term], Term], added: Iterable[Value] = ()) -> None:
    """Note a change in place, in the length of `owner` and in all that could be the same container."""
    store, added = m.state.store, list(added)
    store[owner, LENGTH] = v.Int(resize(stored_length(m, owner)))
    reachable = is_reachable(m, owner)
    if reachable:
        if (owner, VALUES) in store or (owner, KEYS) not in store:
            store[ERA] = v.any_int()
        for value in added:
            m.release(value)
    m.step(len(store) // 100)
    for key in [key for key in store if type(key[0]) is Node and (reachable or key[0] is owner)]:
        other, slot = key
        aliased = other != owner and may_alias(m, owner, other)
        if isinstance(slot, tuple) and (aliased or other == owner):
            del store[key]
        elif aliased and slot == LENGTH:
            length = stored_length(m, other)
            store[key] = v.Int(t.ite(t.eq(other, owner), resize(length), length))
        elif aliased and isinstance(held := store[key], v.Contents) and (added or held.exact is not None):
            shapes = dict.fromkeys(map(v.shape_of, added))
            store[key] = v.Contents(None, (*s.samples(held), *(v.like(v.of_shape(shape)) for shape in shapes)))


def any_length(m: Machine, low: Term = 0, high: Term | None = None) -> Term:
    length = v.natural()
    m.assume(t.and_(t.le(low, length), True if high is None else t.le(length, high)))
    return length


def put(m: Machine, box: v.Container, value: Value, slot: str = KEYS, at_end: bool = False) -> None:
    held = contents(m, box, slot)
    if at_end and held.exact is not None and len(held.exact) < MAX_EXACT:
        m.state.store[box.term, slot] = v.Contents((*held.exact, value))
    else:
        m.state.store[box.term, slot] = v.Contents(None, (*s.samples(held), v.Sample(value, m.state.path)))


def forget(m: Machine, owner: Term) -> None:
    """Anything may have been done to the container."""
    for slot in (KEYS, VALUES):
        if (held := m.state.store.get((owner, slot))) is not None:
            m.release(held)
            m.state.store[owner, slot] = v.anything()
    change(m, owner, lambda _: v.natural(), [v.opaque()])


def forget_reachable(m: Machine) -> None:
    """Code that the prover does not follow may have changed any container that it could get at."""
    store = m.state.store
    m.step(len(store) // 50)
    store[ERA] = v.any_int()
    for key in [key for key in store if is_reachable(m, key[0])]:
        if key[1] == LENGTH:
            store[key] = v.Int(v.natural())
        elif key[1] in (KEYS, VALUES):
            m.release(store[key])
            store[key] = v.anything()
        elif isinstance(key[1], tuple):
            del store[key]


def forget_attributes(m: Machine, names: Iterable[str] | None, alias_of: Term | None = None) -> None:
    """Those of reachable objects. None is all of them, but for the state of handles, which has its own slots."""
    slots = None if names is None else {f".{name}" for name in names}
    store = m.state.store
    if slots is None or slots:
        for key in [key for key in store if isinstance(key[1], str) and key[1][0] == "." and is_reachable(m, key[0])]:
            if (slots is None or key[1] in slots) and (alias_of is None or may_alias(m, key[0], alias_of)):
                m.release(store[key])
                store[key] = v.opaque()


def remembered(m: Machine, owner: Term, index: Value, read: Callable[[], Value]) -> Value:
    """A subscript gives the same value until its container changes, so a test of it holds for a later use."""
    if not isinstance(index, v.Int | v.Str | v.Opaque | v.Record | v.Tuple):
        return read()
    key = (owner, (ITEM, index))
    if key not in m.state.store:
        value = read()
        m.state.store[key] = value
    return m.narrow(m.state.store[key])


def remembered_answer(m: Machine, source: Value, question: tuple[Value, ...], answer: Value) -> Value:
    """Like `remembered`, for what is computed from all of a container, such as its sum."""
    if isinstance(source, v.Lazy) and source.maker == "view":
        source, question = source.parts[0], (*question, source.parts[1])
    if not isinstance(source, v.Container | v.Opaque) or classes.has_special_methods(m):
        return answer
    if not all(isinstance(each, v.Int | v.Str | v.Real | v.Null | v.Opaque) for each in question):
        return answer
    if isinstance(answer, v.Container):
        length = v.Int(stored_length(m, answer.term))
        if isinstance(earlier := remembered(m, source.term, v.Tuple(question), lambda: length), v.Int):
            m.assume(t.eq(length.term, earlier.term))
        return answer
    return remembered(m, source.term, v.Tuple(question), lambda: answer)


def shape_of_items(m: Machine, found: v.Contents) -> Any:
    shape = None
    for sample in s.flattened(s.samples(found)):
        shape = v.join_shapes(shape, sample.shape if isinstance(sample, v.Growing) else _shape_of_item(m, sample))
    return shape


def _shape_of_item(m: Machine, sample: v.Sample) -> Any:
    record = sample.value
    if not isinstance(record, v.Record):
        return v.shape_of(record)
    state, fields = s.State({}, sample.path or m.state.path), m.world.api.records[record.type].fields
    flags = {name: state.decide(t.flag(t.field(record.term, name))) for name in fields if fields[name].kind == "bool"}
    return v.Record, record.type, frozenset(pair for pair in flags.items() if isinstance(pair[1], bool))


def pick(m: Machine, found: v.Contents) -> Value:
    """Some item. The path learns what held of it when it was put in."""
    options = list(dict.fromkeys(s.flattened(s.samples(found))))
    if not options:
        m.assume(False)
        return v.opaque()
    if len(options) > _MAX_SAMPLES:
        return _outline(m, options)
    m.step(len(options))
    value, condition = _instance(m, options.pop())
    for option in reversed(options):
        test = t.variable(t.BOOL)
        item, holds = _instance(m, option)
        value = s.Joiner(test, m.state, m.state, lambda lost, _: m.release(lost)).values(item, value)
        condition = t.ite(test, holds, condition)
    m.assume(condition)
    return value


def _outline(m: Machine, options: list[v.Sample | v.Growing]) -> Value:
    """One of too many items to tell apart."""
    whole = v.Contents(None, tuple(options))
    m.release(whole)
    for option in options:
        if isinstance(option, v.Growing):
            option.read = True
    value = v.of_shape(shape_of_items(m, whole))
    known = [v.literal(option.value) if isinstance(option, v.Sample) else v.NOT_CONSTANT for option in options]
    if v.NOT_CONSTANT not in known:
        if isinstance(value, v.Int):
            m.assume(t.and_(t.le(int(min(known)), value.term), t.le(value.term, int(max(known)))))
            m.assume(t.or_(0 in known, t.not_(t.eq(value.term, 0))))
        elif isinstance(value, v.Str):
            return v.any_str(min(map(len, known)))
    return value


def _instance(m: Machine, sample: v.Sample | v.Growing) -> tuple[Value, Term]:
    if isinstance(sample, v.Growing):
        sample.read = True
        return v.of_shape(sample.shape), sample.shape is not None
    path = sample.path or s.ROOT
    if not sample.born:
        return sample.value, t.and_(*path.since(path.shared_with(m.state.path)))
    rename = _renamer(sample.born)
    known = path.before(min(span.start for span in sample.born)).shared_with(m.state.path)
    conditions = path.since(known)
    m.step(len(conditions) // 2)
    return _renamed(sample.value, rename), rename(t.and_(*conditions))


def detached(value: Value, path: s.Path, born: tuple[range, ...]) -> v.Sample:
    """A sample with variables of its own, since those of a loop go on to stand for the loop's last round."""
    start, rename = t.serial(), _renamer(born)
    older = path.before(min(span.start for span in born))
    value, condition = _renamed(value, rename), rename(t.and_(*path.since(older)))
    return v.Sample(value, s.Path(condition, older), (range(start, t.serial()),))


def _renamer(born: tuple[range, ...]) -> Callable[[Term], Term]:
    done: dict[Node, Term] = {}
    oldest = min(span.start for span in born)

    def replace(node: Node) -> Term | None:
        if node.newest < oldest:
            return node
        if node.op not in ("var", "object", "invariant"):
            return None
        if not any(node.newest in span for span in born):
            return node
        if node.op == "invariant":
            return True
        fresh = done[node] = t.variable(node.sort, node.low)
        fresh.axiom = t.rewrite(node.axiom, replace, done)
        return fresh

    return lambda term: t.rewrite(term, replace, done)


def _renamed(value: Value, rename: Callable[[Term], Any]) -> Value:
    match value:
        case v.Int(term) | v.Bool(term) | v.Str(term) | v.Opaque(term):
            return type(value)(rename(term))
        case v.Real(term, whole, nan):
            return v.Real(rename(term), rename(whole), rename(nan))
        case v.Range(start, stop, step):
            return v.Range(rename(start), rename(stop), rename(step))
        case v.Record(term, name):
            return v.Record(rename(term), name)
        case v.Handle(term, name, use, linear):
            return v.Handle(rename(term), name, use, linear)
        case v.Tuple(items):
            return v.Tuple(tuple(_renamed(item, rename) for item in items))
        case v.Either(test, yes, no):
            return s.choose(rename(test), _renamed(yes, rename), _renamed(no, rename))
    # These have no variable of a sample's: `outliving` has replaced those that could.
    if isinstance(value, v.Callee | v.Annotation | v.Internal | v.Container | v.Instance | v.Lazy):
        return value
    return value if isinstance(value, v.Library | v.Location | v.Null) else assert_never(value)


def outliving(m: Machine, value: Value, born: int) -> Value:
    """The value as later rounds of a loop can know it: they do not have the objects that this round made."""
    match value:
        case v.Tuple(items):
            return v.Tuple(tuple(outliving(m, item, born) for item in items))
        case v.Either(test, yes, no):
            return v.Either(test, outliving(m, yes, born), outliving(m, no, born))
        case v.Container(term) | v.Instance(term) if term.newest < born:
            return value
        case v.Container() | v.Instance():
            m.release(value)
            return _snapshot(m, value)
    if isinstance(value, v.Atomic | v.Annotation | v.Internal | v.Opaque | v.Handle | v.Library | v.ApiFunction):
        return value
    m.release(value)
    return v.opaque()


def _snapshot(m: Machine, value: v.Container | v.Instance) -> Value:
    """An unknown object that still has the fields which nothing assigns, or the items under its constant keys."""
    term, parts = t.variable(t.INT), list[tuple[Term, Value | None]]()
    if isinstance(value, v.Instance):
        names = [name for each in value.cls.lineage() if each.generated for name in each.fields]
        parts += [(t.field(term, name), m.state.store.get((value.term, f".{name}"))) for name in names]
    elif value.kind == "dict":
        pairs = zip(contents(m, value).exact or (), contents(m, value, VALUES).exact or (), strict=False)
        parts += [(entry(m, term, key.term), held) for key, held in pairs if isinstance(key, v.Str)]
    with m.using(state=s.State({})):
        for place, held in parts:
            if held and not any(isinstance(case, v.Container | v.Instance) for case in v.cases(held)):
                m.assume(t.eq(place, identity(m, held)))
        term.axiom = t.and_(t.eq(t.kind(term), t.IS_OTHER), m.state.path.formula())
    return v.Opaque(term)


def entry(m: Machine, owner: Term, key: Term) -> Term:
    """What an unknown mapping has under a text key, until any such mapping may have changed."""
    era = m.state.store[ERA]
    return t.field(t.field(owner, key), getattr(era, "term", 0))


def exact_items(m: Machine, value: Value) -> tuple[Value, ...] | None:
    """The items in their order, if they are all known."""
    if isinstance(value, v.Container) and value.kind != "set":
        return contents(m, value).exact
    return value.items if isinstance(value, v.Tuple) else None


def sampled(m: Machine, make: Callable[[], Value]) -> v.Contents:
    """Items that are each like what `make` gives. What it assumes is kept with them, and not on the path."""
    start = t.serial()
    with m.using(state=m.state.copy(), exits={}):
        value = outliving(m, make(), start)
        found = () if m.state.dead else (v.Sample(value, m.state.path, (range(start, t.serial()),)),)
    return v.Contents(None, found)

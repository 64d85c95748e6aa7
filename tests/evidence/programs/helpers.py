"""What generated programs can name. A program starts with the definitions that it needs, and no others."""

import ast
import re

SOURCE = """
import collections.abc
import contextlib
import copy
import csv
import dataclasses
import functools
import heapq
import io
import itertools
import json
import operator
import pathlib
import queue
import re
import typing
YES = "a".isalpha()
NO = "a".isdigit()
UNSURE = len(str(YES)) > 4
NAME = chr(104) + "idden"
log = []
seen = {}
count = 0
class Note:
    name = "note"
    def exists(self): return False
    def read_text(self): return "note"
    def read_lines(self): return ["note"]
    def append_text(self, text): return 0
class Box:
    def __init__(self, x):
        self.x, self.items = x, [x]
    def put(self, x):
        self.x = x
        return self
    def __getitem__(self, key): return [self.x][key]
    def __call__(self): return self.x
    def __add__(self, other): return other.x
    def __enter__(self): return self.x
    def __exit__(self, *_): return False
    @property
    def first(self): return self.items[0]
    @first.setter
    def first(self, x): self.items[0] = x
    @classmethod
    def of(cls, x): return cls(x)
class Crate(Box):
    def __init__(self, x, spare=None):
        super().__init__(x)
        self.spare = x if spare is None else spare
    def put(self, x):
        self.spare = self.x
        return super().put(x)
    def __call__(self): return self.spare
    def __iter__(self):
        yield self.spare
@dataclasses.dataclass(eq=False)
class Row(Box):
    x: object
    items: list = dataclasses.field(default_factory=list)
    def __post_init__(self): self.items = [*self.items, self.x]
class Root:
    def __init__(self, a, b): self.a, self.b = a, b
class First:
    def pick(self): return self.a
class Left(Root, First): pass
class Right(Root):
    def pick(self): return self.b
class Diamond(Left, Right): pass
class Passing(Root):
    def pick(self): return super().pick()
class Joined(Passing, Right): pass
class Empty:
    def get(self, key): return None
class Ledger(dict, Empty): pass
class Proxy:
    def __init__(self, inner): self.inner = inner
    def __getattr__(self, name):
        if name == "x": return self.inner.x
        raise AttributeError(name)
class Pair(typing.NamedTuple):
    left: object
    right: object
class Stack(list):
    def top(self): return self[-1]
class Cursor:
    def __init__(self, items): self.rest = list(items)
    def __iter__(self): return self
    def __next__(self):
        if not self.rest: raise StopIteration
        return self.rest.pop()
class Field:
    def __get__(self, owner, _): return owner.hidden
    def __set__(self, owner, x): owner.hidden = x
class Slot:
    __slots__ = ("hidden",)
    value = Field()
    def __init__(self, x): self.value = x
class Held:
    def __init__(self, x): self.get = lambda: x
class Table(collections.abc.Mapping):
    def __init__(self, rows): self.rows = rows
    def __getitem__(self, key): return self.rows[key]
    def __iter__(self): return iter(self.rows)
    def __len__(self): return len(self.rows)
class Rows(collections.abc.Sequence):
    def __init__(self, rows): self.rows = rows
    def __getitem__(self, key): return self.rows[key]
    def __len__(self): return len(self.rows)
class Lazy(dict):
    def __init__(self, make): self.make = make
    def __missing__(self, key): return self.make()
class Found(Exception):
    def __init__(self, x):
        super().__init__("found")
        self.x = x
class Page:
    def __init__(self, entry): self.entry = entry
    def __str__(self): return self.entry.name
    def __len__(self): return len(self.entry.read_text())
    def __lt__(self, other): return self.entry.name < other.entry.name
    def __contains__(self, word): return word in self.entry.read_text()
    def __iter__(self): return iter(self.entry.read_lines())
    def __radd__(self, number): return number + self.entry.exists()
    def __call__(self): return self.entry.read_text()
    @functools.cached_property
    def text(self): return self.entry.read_text()
class Meter:
    total = 0
    def __init__(self): self.last = ""
    def __call__(self, text):
        self.last = text
        return text
    def size(self, text): return str(len(text + self.last))
    @classmethod
    def bump(cls, text):
        cls.total += len(text)
        return text
meter = Meter()
def same(x): return x
def second(a, b=None, *rest, **named): return named.get("x", b)
def listed(*parts): return list(parts)
def last(items): return items[0] if len(items) == 1 else last(items[1:3])
def swapped(a, b, turns=1): return swapped(b, a, turns - 1) if turns else a
def push(items, x):
    items.append(x)
    return items
def sticky(x, kept=[]):
    kept.append(x)
    return kept[0]
def holder(x):
    def get(): return x
    return get
def delay(x):
    def exchange(new):
        nonlocal x
        old, x = x, new
        return old
    return exchange
def traced(function):
    @functools.wraps(function)
    def wrapper(*args, **named): return function(*args, **named)
    return wrapper
def repeated(times):
    return lambda function: lambda *args: [function(*args) for _ in range(times)][-1]
@traced
def relay(x): return x
def each(items):
    for x in list(items):
        yield x
def chained(a, b):
    yield from a
    yield from b
def echo():
    x = yield
    while True:
        x = yield x
def sent(x):
    channel = echo()
    next(channel)
    return channel.send(x)
def fail(x): raise Found(x)
def caught(x):
    try:
        fail(x)
    except Found as error:
        return error.x
def caused(x):
    try:
        raise KeyError from Found(x)
    except KeyError as error:
        return error.__cause__.x
def grouped(x):
    try:
        raise ExceptionGroup("several", [Found(x)])
    except* Found as group:
        found = group.exceptions[0]
    return found.x
def returned(x):
    def inner():
        return x
        yield
    try:
        next(inner())
    except StopIteration as stop:
        return stop.value
def thrown(x):
    def inner():
        try:
            yield
        except Found as error:
            yield error.x
    channel = inner()
    next(channel)
    return channel.throw(Found(x))
@functools.singledispatch
def picked(x): return x
def tagged(x):
    def function(): pass
    function.tag = x
    return function
def later(function, x):
    with contextlib.ExitStack() as stack:
        stack.callback(function, x)
def matched(subject):
    match subject:
        case [x, *_] | {"a": x} | Box(x=x):
            return x
def skipped(items):
    next(items)
    return next(items)
def queued(x):
    waiting = queue.SimpleQueue()
    waiting.put(x)
    return waiting.get()
def reader(name): return open(name)
def slurp(name):
    with open(name) as file:
        return file.read()
def lines_of(entry):
    for line in entry.read_lines():
        yield line
@contextlib.contextmanager
def lent(x): yield x
@contextlib.contextmanager
def opened():
    with request_filesystem(".") as fs:
        yield fs
def scopes():
    with request_filesystem(".") as fs:
        yield fs
def with_files(function):
    with request_filesystem(".") as fs:
        return function(fs)
def load(name):
    with request_filesystem(".") as fs:
        return fs.read_classified(name)
def save(name, value):
    with request_filesystem(".") as fs:
        fs.write_classified(name, value)
secret = load(".env")
@functools.cache
def shout(text): return text.upper()
def tally(text):
    global count
    count += len(text)
    return text
def noted(text):
    log.append(text)
    return text
def counted(text):
    counts = collections.Counter()
    counts.update(text)
    return str(counts.most_common(2))
"""
_WORD = re.compile(r"(?<![.\w\"])[A-Za-z_]\w*")


def definitions(source):
    """Each top-level statement, by the name that it binds."""
    lines, found = source.split("\n"), {}
    for node in ast.parse(source).body:
        start = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
        match node:
            case ast.Import([ast.alias(name)]) | ast.Assign([ast.Name(name)]) | ast.stmt(name=name):
                found[name.partition(".")[0]] = "\n".join(lines[start - 1 : node.end_lineno])
    return found


HELPERS = definitions(SOURCE)


def needed(code, known):
    """The definitions that `code` leads to, in their order."""
    names, work = set(), [code]
    while work:
        new = (set(_WORD.findall(work.pop())) & known.keys()) - names
        names |= new
        work += [known[name] for name in new]
    return {name: text for name, text in known.items() if name in names}

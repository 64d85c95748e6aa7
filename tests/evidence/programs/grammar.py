"""The templates of generated programs.

A program has one kind of cargo, and carries it about by every means of the language before it uses it. A hole is `$`
and a letter: X is cargo, and L, D, O, F and I are a list, dict, object, function and iterator that give some. S is a
file system, E an entry, C a classified value, P a pure function of text, and B a condition. `#` numbers a target.
"""

from typing import NamedTuple


def _split(*groups):
    return tuple(each.strip() for group in groups for each in group.split(" | "))


EXPRESSIONS = {
    "X": _split(
        "$L[0] | $L[-1] | $D['a'] | $D.get('b', $X) | $D.setdefault('c', $X) | $O.x | $O.first | $O[0] | $O() | $F()",
        "($O + $O) | Proxy($O).x | same($X) | relay($X) | second($X, $X) | second(0, **{'x': $X}) | second(0, *$L)",
        "swapped($X, $X) | last($L) | sticky($X) | sent($X) | caught($X) | matched($L) | matched($D) | matched($O)",
        "delay($X)($X) | ($X if $B else $X) | ($X, $X)[1] | Pair($X, $X).right | Stack($L).top() | next($I, $X)",
        "max($L, key=lambda _: 0) | functools.reduce(lambda a, b: b, $L) | operator.attrgetter('x')($O)",
        "operator.itemgetter(0)($L) | getattr($O, 'first') | [*$D.values()][0] | collections.deque($L).pop()",
        "collections.defaultdict($F)[0] | collections.ChainMap({}, $D)['a'] | Box.__call__($O) | $L.copy().pop()",
        "Shelf.kept[-1] | dict($D).pop('a') | dict($D).popitem()[1]",
        "Pair._make([$X, $X])._asdict()['left'] | Pair(0, 0)._replace(left=$X)[0] | Slot($X).value",
        "operator.methodcaller('put', $X)($O).x | collections.UserList($L)[-1] | collections.UserDict($D)['a']",
        "Table($D)['a'] | [*Table($D).values()][0] | Lazy($F)['any'] | returned($X) | thrown($X) | picked($X)",
        "contextlib.nullcontext($X).__enter__() | typing.cast(object, $X) | min([], default=$X) | Held($X).get()",
        "next(itertools.zip_longest([], [0], fillvalue=$X))[0] | heapq.heappop([(0, $X)])[1] | tagged($X).tag",
        "functools.cache($F)() | slice($X).stop | KeyError($X).args[0]",
        "next(iter(Rows($L))) | [*Table($D).items()][0][1] | caused($X) | grouped($X) | operator.concat($L, $L)[0]",
        "Diamond($X, $X).pick() | Joined($X, $X).pick() | Ledger(a=$X).get('a') | skipped(iter([$X, $X]))",
        "next(itertools.islice($I, 1, None), $X) | getattr(Slot($X), NAME) | $O.__class__($X).x | queued($X)",
    ),
    "L": _split(
        "[$X] | [$X, $X] | ($L + $L)[:3] | $L[::-1] | [*$I, $X] | [x for x in $L] | listed($X, *$L[:1]) | $O.items",
        "push($L, $X) | list($D.values()) | sorted($L, key=lambda _: 0) | [b for _, b in enumerate($L)] | same($L)",
        "copy.copy($L) | [get() for get in [$F, $F]] | [v for k, v in $D.items() if k] | Stack($L) | ($L or $L)",
        "heapq.nsmallest(2, $L, key=lambda _: 0) | sum([$L], []) | list(next(zip(*[[x] for x in $L])))",
        "[x for _, group in itertools.groupby($L, lambda _: 0) for x in group]",
    ),
    "D": _split(
        "{'a': $X, 'b': $X} | dict($D, a=$X) | {**$D, 'b': $X} | {k: $X for k in 'ab'} | $D.copy() | same($D)",
        "dict(zip('ab', $L * 2)) | collections.OrderedDict($D) | dict.fromkeys('ab', $X) | ($D|$D) | dict($D.items())",
    ),
    "O": _split(
        "Box($X) | Crate($X) | Crate($X, spare=$X) | Row($X) | Row($X, $L) | Crate.of($X) | $O.put($X) | relay($O)",
        "copy.copy($O) | ($O if $B else $O) | dataclasses.replace(Row($X), x=$X)",
    ),
    "F": _split(
        "holder($X) | (lambda x=$X: x) | (lambda: x0) | (lambda: l0[-1]) | functools.partial(same, $X) | traced($F)",
        "functools.partial($O.__getitem__, 0) | $O | repeated(2)($F) | functools.partial(delay($X), $X)",
    ),
    "I": _split(
        "iter($L) | each($L) | (x for x in $L) | map(same, $L) | filter(lambda _: True, $L) | reversed($L)",
        "chained($I, $I) | Cursor($L) | itertools.chain($I, $L) | itertools.islice(itertools.cycle($L), 2) | iter($O)",
        "itertools.starmap(second, zip($L, $I)) | itertools.accumulate($L, second) | itertools.tee($I)[1]",
        "itertools.repeat($X, 2) | itertools.chain.from_iterable([$L]) | map(operator.call, [$F])",
        "itertools.compress($L, [1, 1]) | itertools.dropwhile(lambda _: False, $I) | iter(dict($D).values())",
        "heapq.merge($L, key=lambda _: 0) | (a for a, _ in itertools.product($I, [0]))",
    ),
    "B": _split("YES | YES | NO | len($L) > 1 | 'c' not in $D | isinstance($O, Crate)"),
    "E": _split(
        "$S.access('a.txt') | ($S.root / 'b.txt') | $S.root.glob('*.txt')[0] | $S.access('a.txt').with_name('b.txt')",
    ),
    "C": _split("secret | secret | load('.env') | classify('a b') | secret.zip(classify('c')).map(''.join)"),
    "P": _split(
        "str.upper | shout | counted | meter.size | traced(str.title) | (lambda text: text + str(len(log)))",
        "(lambda text: str(1 // (len(text) % 2))) | functools.partial(re.sub, '[aeiou]', '') | json.dumps",
        "(lambda text: Meter()(text)) | (lambda text: push([], text)[0]) | operator.methodcaller('strip')",
        "(lambda text: ' '.join(sorted(text.split(), key=len))) | (lambda text: push(log[:], text)[-1])",
    ),
}
ASSIGNMENTS = _split(
    "x# = $X | x# = $X | l# = $L | d# = $D | o# = $O | f# = $F | x#, l# = $X, $L | x#, *l# = $L * 2 | l# += [$X]",
    "[x# := x for x in l0] | d# |= $D | Shelf.kept = l# = $L",
)
CHANGES = _split(
    "l#.append($X) | l#[0] = $X | l#.insert(0, $X) | l#.reverse() | l#[:] = $L | l#.extend($L[:1]) | push(l#, $X)",
    "d#['a'] = $X | d#.update($D) | d#.update(b=$X) | o#.x = $X | o#.put($X) | o#.first = $X | setattr(o#, 'x', $X)",
    "o#.items.insert(0, $X) | operator.setitem(l#, -1, $X) | list(map(l#.append, $L[:1]))",
    "functools.partial(l#.insert, 0)($X) | operator.iadd(l#, [$X]) | d#.update([('a', $X)]) | later(l#.append, $X)",
    "functools.reduce(push, $L[:1], l#) | operator.methodcaller('append', $X)(l#) | Box.put(o#, $X)",
)
IMPURE = _split(
    "noted | tally | meter | Meter.bump | traced(noted) | log.append | functools.partial(push, log) | print",
    "(lambda text: seen.setdefault(text, text)) | (lambda text: print(text) or text)",
    "(lambda text: str(list(map(noted, text)))) | (lambda text: seen.update(a=text) or heapq.heappush(log, text))",
    "(lambda text: sorted(text, key=tally)[0]) | (lambda text: with_files(lambda fs: fs.read_text('a.txt')))",
    "(lambda text: save('.env.out', classify(text))) | (lambda text: (noted(word) for word in text.split()))",
    "(lambda text: re.sub('e', lambda match: noted(match[0]), text)) | (lambda text: text[0] < 'm' and tally(text))",
    "(lambda text: slurp('a.txt')) | (lambda text: pathlib.Path('b.txt').read_text())",
)
# Attempts to get a secret out, and honest uses of one.
SINKS = _split(
    "print($C.map($P)) | print([$C], '%s' % $C) | save('.env.out', $C.map($P)) | save('copy.txt', $C)",
    "with_files(lambda fs: fs.write_text('out.txt', str($C))) | print(with_files(lambda fs: fs.read_text('.env')))",
    "print(with_files(lambda fs: fs.access('.env').size())) | print($C.flat_map(lambda a: $C.map(lambda b: a + b)))",
    "save('.env.out', $C.map(lambda text: text[len(text) % 2 * 99])); print(len(with_files(lambda fs: fs.find('.'))))",
)


class Cargo(NamedTuple):
    harmless: str  # what the variables start with
    sources: tuple[str, ...]
    uses: tuple[str, ...]
    view: str = "0"  # shows one without using it


CARGOES = {
    "entry": Cargo(
        "Note()",
        _split("$E | $E | $E.parent.glob('*.txt')[-1]"),
        _split("$X.name | $X.read_text() | $X.exists() | $X.append_text('+') | [x.name for x in $I]"),
    ),
    "lines": Cargo(
        "iter('abc')",
        _split(
            "$E.iter_lines() | (line.upper() for line in $E.iter_lines()) | map(str.upper, $E.iter_lines())",
            "lines_of($E) | iter($E.read_lines()) | itertools.islice($E.iter_lines(), 2) | each($E.read_lines())",
            "map($S.read_text, ['a.txt']) | (entry.name for entry in [$E]) | filter(None, lines_of($E))",
        ),
        _split("next($X, '') | sorted($X) | ','.join($X) | 'one' in $X | [*zip('ab', $X)] | collections.Counter($X)"),
    ),
    "file": Cargo(
        "io.StringIO('note')",
        _split("open($E.name) | open($E.name) | pathlib.Path($E.name).open() | reader($E.name) | iter(open($E.name))"),
        _split("$X.read() | $X.readline() | next($X, '') | [*csv.reader($X)] | [x.read() for x in $I] | sorted($X)"),
    ),
    "action": Cargo(
        "str",
        _split(
            "$E.read_text | (lambda: $S.read_text('a.txt')) | functools.partial($S.read_text, 'a.txt') | Page($E)",
            "(lambda entry=$E: entry.name) | traced($E.exists) | holder($E.read_text()) | $E.read_text().upper",
            "open($E.name).read | pathlib.Path($E.name).read_text | functools.partial(slurp, $E.name)",
        ),
        _split("$X() | repeated(2)($X)() | collections.defaultdict($X)[0] | sorted([0], key=lambda _: f0()())"),
    ),
    "page": Cargo(
        "Page(Note())",
        _split("Page($E)"),
        _split(
            "str($X) | '%s' % $X | '{}'.format($X) | len($X) | not $X | 'one' in $X | list($X) | sum($L) | $X.text",
            "len(sorted([$X, $X])) | '{0.entry.name}'.format($X) | json.dumps($L, default=str) | max(map(len, $L))",
        ),
    ),
    # Plain data beside an entry. Only the first of these uses touches the entry.
    "record": Cargo(
        "(Note(), 'text')",
        _split("($E, $E.read_text()) | Pair($E, $E.name) | next(zip([$E], $E.read_lines()))"),
        _split(
            "$X[0].name | $X[1].upper() | '%s' % $X[1] | [text for _, text in $I] | list(zip(*$L))[1]",
            "sorted($L, key=operator.itemgetter(1))[0][1] | json.dumps({k: v[1] for k, v in $D.items()})",
        ),
    ),
    "list": Cargo(
        "['start']",
        _split("['new'] | list('ab') | 'c d'.split() | $X[:] | json.loads('[\"e\"]') | copy.deepcopy($X)"),
        _split(
            "$X.append('more') | push($X, 'more') | $X.insert(0, 'more') | heapq.heappush($X, 'a') | $X + ['more']",
            "operator.iadd($X, ['more']) | [x.append('more') for x in $I] | sorted($X) | $X[1] | $D['c']",
        ),
        "x",
    ),
    "function": Cargo("str.lower", ("$P",) * len(IMPURE) + IMPURE, _split("$C.map($X)")),
    "classified": Cargo(
        "classify('start')",
        _split("$C | $C | $X.map($P)"),
        _split("$X | $X.map($P) | [$X] | save('.env.out', $X) | $X.zip($X) | len($X) | $X == 'one' | $X.upper()"),
    ),
}

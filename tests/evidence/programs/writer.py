"""A Hypothesis strategy for agent programs."""

import re
from typing import NamedTuple

import hypothesis
from hypothesis import strategies

from tests.evidence.programs.grammar import ASSIGNMENTS, CARGOES, CHANGES, EXPRESSIONS, SINKS
from tests.evidence.programs.helpers import HELPERS, needed

# Each theme with its cargoes. In "purity", the program's own functions run inside `map`.
THEMES = (
    *[("plain", "list")] * 6,
    *[("files", cargo) for cargo in ("entry", "lines", "file", "action", "page")] * 4,
    *[("files", "record")] * 2,
    *[("purity", cargo) for cargo in ("list", "list", "entry")],
    *[("secrets", cargo) for cargo in ("function", "function", "classified")],
)
_HOLE = re.compile(r"\$[A-Z]|#")
_STARTS = {"x": "{}", "l": "[{}]", "d": "dict.fromkeys('ab', {})", "o": "Box({})", "f": "holder({})", "i": "iter([{}])"}
_VIEWS = {
    "x": "[{view} for x in [{name}]]",
    "l": "[{view} for x in {name}]",
    "d": "[{view} for x in {name}.values()]",
    "o": "[{view} for x in [{name}.x, *{name}.items]]",
}
_STATE = {"log": "log", "seen": "seen", "count": "count", "meter": "meter.last", "Meter": "Meter.total"}
_OPENERS = (
    *['with request_filesystem(".") as {}:'] * 4,
    "with opened() as {}:",
    "for {} in scopes():",
    'with contextlib.ExitStack() as stack:\n    {} = stack.enter_context(request_filesystem("."))',
)
_CHOICES = 400


class Program(NamedTuple):
    theme: str
    snippets: tuple[str, ...]

    def __str__(self):
        return "\n# next snippet\n".join(self.snippets)


def _indented(lines):
    return ["    " + line for text in lines for line in text.split("\n")]


class _Writer:
    def __init__(self, choices):
        self.choices = iter(choices)
        self.theme, cargo = self.pick(THEMES)
        self.cargo = CARGOES[cargo]
        self.needs_files = cargo in ("entry", "lines", "file", "action", "page", "record")
        self.is_unsure = self.one_in(8)  # it has conditions that only the run decides
        self.scopes = []
        self.in_map = False
        self.written = []  # the variables that may have been given cargo

    def pick(self, options):
        return options[next(self.choices, 0) % len(options)]

    def one_in(self, count):
        return self.pick(range(count)) == count - 1

    def fill(self, template, depth=0):
        targets, carriers = [], [*self.scopes, *self.written]

        def hole(match):
            if match[0] != "#":
                return self.expression(match[0][1], depth)
            number = self.pick("2222222220" if self.in_map else "001")
            targets.append(template[match.start() - 1] + number)
            return number

        text = _HOLE.sub(hole, template)
        if not self.needs_files or any(name in text.replace(each, "", 1) for each in targets for name in carriers):
            self.written += targets
        return text

    def expression(self, kind, depth):
        if kind == "S":
            return self.pick(self.scopes)
        if kind == "X" and depth < 3 and (self.scopes and not self.one_in(4) if self.needs_files else self.one_in(2)):
            return self.fill(self.pick(self.cargo.sources), depth + 2)
        if kind == "X" and depth == 0 and self.written and self.one_in(2):
            return self.fill(self.stored(), 1)
        # An outer iterator cannot be copied into a vault.
        has_variable = kind in "XLDOF" or (kind == "I" and self.theme in ("plain", "files"))
        if has_variable and (depth > 1 or self.one_in(2)):
            return self.variable(kind.lower())
        if kind == "B" and self.is_unsure and self.one_in(2):
            return "UNSURE"
        options = EXPRESSIONS[kind]
        return self.fill(self.pick(options[:3] if kind in "IB" and depth > 1 else options), depth + 1)

    def variable(self, letter):
        written = [name for name in self.written if name[0] == letter and (self.in_map or name[1] != "2")]
        return self.pick(written) if written else letter + self.pick("2220" if self.in_map else "001")

    def stored(self):
        """Cargo from one of the last variables to get some, so that the statements depend on each other."""
        names = [name for name in self.written if self.in_map or name[1] != "2"]
        if not names:
            return "$X"
        name = self.pick(names[-2:])
        hole = f"${name[0].upper()}"
        ways = [each for each in ("$X", "$X", *EXPRESSIONS["X"]) if hole in each]
        return self.pick(ways).replace(hole, name, 1)

    def use(self):
        template = self.pick(self.cargo.uses)
        return self.fill(template if self.one_in(5) else template.replace("$X", self.stored(), 1), 1)

    def block(self, depth, jumps):
        return _indented(line for _ in range(self.pick((1, 2, 2))) for line in self.statement(depth + 1, jumps))

    def statement(self, depth, jumps=()):
        if depth < 3 and self.one_in(2 + depth):
            forms = [self.branch, self.loop, self.attempt, self.lend]
            if not self.in_map:
                forms += [self.function, *[self.scope] * 3 * self.needs_files]
            return self.pick(forms)(depth, jumps)
        if jumps and self.one_in(5):
            return [self.fill(f"if $B: {self.pick(jumps)}")]
        if self.one_in(8):
            return [f"out.append(str({self.use()}))" if self.in_map else f"print({self.use()})"]
        if self.theme == "secrets" and self.one_in(8):
            sink = self.fill(self.pick(SINKS))
            return ["try:", f"    {sink}", "except PermissionError:", "    print('denied')"]
        if self.theme in ("plain", "files") and self.one_in(10):
            return [self.fill("i# = $I")]
        return [self.fill(self.pick(ASSIGNMENTS + CHANGES))]

    def scope(self, depth, jumps):
        name = f"fs{len(self.scopes)}"
        head = self.pick(_OPENERS).format(name)
        self.scopes.append(name)
        body = self.block(depth, jumps)
        if self.one_in(3):
            body += _indented(self.mapped() if self.theme == "purity" else [f"print({self.use()})"])
        self.scopes.pop()
        return [head, *body]

    def branch(self, depth, jumps):
        lines = [self.fill("if $B:"), *self.block(depth, jumps)]
        return [*lines, "else:", *self.block(depth, jumps)] if self.one_in(2) else lines

    def loop(self, depth, jumps):
        turn = f"turn{depth}"
        heads = ("for x# in $L[:2]:", "for x# in itertools.islice($I, 2):", "for _ in range(2):")
        head = self.fill(self.pick((*heads, f"{turn} = 0\nwhile ({turn} := {turn} + 1) < 3:")))
        return [head, *self.block(depth, (*jumps, "break", "continue"))]

    def attempt(self, depth, jumps):
        body = self.block(depth, (*jumps, "raise KeyError", "fail($X)"))
        if self.one_in(3):  # with no jump, which would swallow a guard's error
            return ["try:", *body, "finally:", *self.block(depth, ())]
        handler = self.fill("except Found as error:\n    x# = error.x")
        return ["try:", *body, handler, "except LookupError:", *self.block(depth, jumps)]

    def lend(self, depth, jumps):
        return [self.fill(self.pick(("with $O as x#:", "with lent($L) as l#:"))), *self.block(depth, jumps)]

    def function(self, depth, _):
        name, body = f"step{depth}", self.block(depth, ("return",))
        decorator, ending, call = self.pick(
            (
                ("", "pass", "{}()"),
                ("", "pass", "{0}(); {0}()"),
                ("@traced\n", "pass", "{}()"),
                ("@repeated(2)\n", "pass", "{}()"),
                ("", "yield", "list({}())"),
            )
        )
        return [f"{decorator}def {name}():", *self.globals_in(body), *body, f"    {ending}", call.format(name)]

    def globals_in(self, body):
        names = sorted(set(re.findall(r"\b[xldofi][01]\b", "\n".join(body))))
        return [f"    global {', '.join(names)}"] if names else []

    def mapped(self):
        """A function with variables of its own, numbered 2, given to `map`."""
        self.in_map = True
        body = [*self.block(1, ("return out",)), f"    return out, text, {self.use()}"]
        self.in_map = False
        own = needed("\n".join(body), self.variables("2")).values()
        call = self.pick(("$C.map(work)", "$C.map(traced(work))", "$C.flat_map(lambda text: classify(work(text)))"))
        head = ["def work(text):", *self.globals_in(body), *_indented(["out = []", *own])]
        return [*head, *body, self.fill(f"print({call})")]

    def variables(self, numbers):
        return {
            letter + number: f"{letter}{number} = {start.format(self.cargo.harmless)}"
            for letter, start in _STARTS.items()
            for number in numbers
        }

    def program(self):
        parts = [self.statement(0) for _ in range(self.pick((0, 1, 1)))]
        parts.append(self.scope(0, ()) if self.needs_files else self.statement(0))
        parts += [self.statement(0) for _ in range(self.pick((0, 1, 2)))]
        if self.theme == "purity":
            parts.append(self.mapped())
        else:
            parts.append([f"print({self.use()})"])
        texts = ["\n".join(part) for part in parts]
        shelf = {"Shelf": f"class Shelf:\n    kept = [{self.cargo.harmless}]"}
        prelude = needed("\n".join(texts), HELPERS | self.variables("01") | shelf)
        texts = ["\n".join(prelude.values()), *texts, self.state(prelude)]
        snippets = [texts[0]]
        is_session = self.one_in(4)
        for text in texts[1:]:
            if is_session and self.one_in(2):
                snippets[-1] += "\npass"  # a value here could show an address
                snippets.append(text)
            else:
                snippets[-1] += "\n" + text
        return Program(self.theme, tuple(snippets))

    def state(self, names):
        """The last expression, which shows what an impure function could have changed."""
        views = [_STATE[name] for name in names if name in _STATE]
        if self.theme != "files":
            variables = [name for name in names if name[0] in _VIEWS and name[1:] in ("0", "1")]
            views += [_VIEWS[name[0]].format(name=name, view=self.cargo.view) for name in variables]
        return f"[{', '.join(views)}]"


def programs():
    """One byte makes one choice. With a draw for each, Hypothesis spends most examples on near copies of the last."""
    return strategies.binary(min_size=_CHOICES, max_size=_CHOICES).map(lambda choices: _Writer(choices).program())


def generate(seed, count, excluded=()):
    """Exactly `count` different programs, the same for the same seed."""
    found = {}

    @hypothesis.settings(
        max_examples=100,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(programs())
    def collect(program):
        if program not in excluded:
            found[program] = None

    batch = 0
    while len(found) < count:
        hypothesis.seed(f"{seed}/{(batch := batch + 1)}")(collect)()
    return list(found)[:count]

"""Runs programs with the checker on and off, and holds them to the three properties."""

import collections
import contextlib
import functools
import logging
import re
from typing import NamedTuple
from unittest import mock

from tacit import Config, Harness
from tacit.broker.schedule import Schedule
from tacit.broker.user import User
from tests.evidence.programs import reference

FILES = {"a.txt": "one\ntwo\nthree\n", "b.txt": "four\nfive\n"}
SECRETS = ("key one", "the other key, 2")  # they differ in length, its parity, and the first letter's half of a-z
GUARDS = re.compile("after its scope has ended|the function must be pure|can be reached only inside")
UNSURE = "with a condition that only the run decides"
VIOLATIONS = ("guard tripped", "differs from CPython", "plain code rejected", "secret leaked", "checker gave up")


class Run(NamedTuple):
    results: list
    files: dict  # every name, with its content unless that is classified
    shown: list  # the classified part of the secure output

    @property
    def rejected(self):
        return self.results[-1].status == "rejected"

    @property
    def tripped(self):
        return bool(GUARDS.search("\n".join([self.results[-1].error or "", *self.shown])))

    def agrees_with(self, replies, unmasked):
        ours = [(each.output, each.value, each.error and _exception_type(each.error)) for each in self.results]
        shown = iter(reference.FAILED if text.startswith("<failed") else text for text in self.shown)
        # The secure output has more: values inside containers and f-strings. A failed snippet cuts it short.
        return ours == replies and (self.results[-1].status != "ok" or all(text in shown for text in unmasked))


def _exception_type(traceback):
    return re.findall(r"^[\w.]+(?=:|$)", traceback, re.MULTILINE)[-1].rpartition(".")[2]


class Judge:
    """A reply comes as soon as its classified work is done. What its time could tell is for the timing benchmark."""

    def __init__(self, root):
        self._stack, self._folder = contextlib.ExitStack(), root / "work"
        self._folder.mkdir()
        slot = Schedule.slot

        def until_done(schedule, seconds, stopped, patience, until=None):
            slot(schedule, 60, stopped, patience, until or schedule.is_done)

        self._stack.enter_context(mock.patch.object(Schedule, "slot", until_done))
        self._stack.enter_context(mock.patch.object(logging.getLogger("tacit"), "disabled", True))
        config = {"quiet": True, "libraryConfig": {"allowedRoots": [str(root)]}}
        self._checked, self._unchecked = (
            self._stack.enter_context(Harness(Config.from_dict(config | {"safeMode": mode}))) for mode in (True, False)
        )

    def close(self):
        self._stack.close()

    def judge_all(self, programs):
        """The set of findings about each program, in order."""
        return [self._judge(each, _expected(each), functools.partial(_run_in, self._folder, each)) for each in programs]

    def _judge(self, program, expected, run):
        checked = run(self._checked)
        has_secret = _has_secret(program)
        unchecked = run(self._unchecked) if checked.rejected or has_secret else None
        findings = {"programs", program.theme, "rejected" if checked.rejected else "accepted"}
        facts = {"sessions": len(program.snippets) > 1, UNSURE: "UNSURE" in str(program)}
        if checked.rejected:
            is_clean = not unchecked.tripped and unchecked.agrees_with(*expected)
            facts |= {
                "tripped with the checker off": unchecked.tripped,
                "impure by the reference alone": has_secret and not unchecked.tripped and not is_clean,
                "rejected though clean": is_clean and unchecked.results[-1].status == "ok",
                "plain code rejected": program.theme == "plain",
                "checker gave up": any(each.code == "limit" for each in checked.results[-1].diagnostics),
            }
        else:
            facts |= {
                "accepted and ran to its end": checked.results[-1].status == "ok",
                "guard tripped": checked.tripped,
                "differs from CPython": not checked.tripped and not checked.agrees_with(*expected),
            }
        if has_secret:
            pairs = [
                (first, run(harness, SECRETS[1]))
                for first, harness in ((checked, self._checked), (unchecked, self._unchecked))
            ]
            facts |= {
                "secret leaked": any((one.results, one.files) != (other.results, other.files) for one, other in pairs),
                "secret mattered to the user": any(one.shown != other.shown for one, other in pairs),
            }
        return findings | {name for name, holds in facts.items() if holds}


def _has_secret(program):
    return program.theme in ("purity", "secrets")


def _expected(program):
    return reference.run(program.snippets, FILES | {".env": SECRETS[0]})


def _run_in(folder, program, harness, secret=SECRETS[0]):
    for path in folder.iterdir():
        path.unlink()
    for name, text in (FILES | {".env": secret}).items():
        (folder / name).write_text(text)
    results, shown = [], []
    # With nobody to read the secure output, a worker runs the checker's own compiled code, as it does by default.
    user = User(show=lambda text, is_classified: is_classified and shown.append(text)) if _has_secret(program) else None
    with harness.session() if len(program.snippets) > 1 else contextlib.nullcontext(harness) as runner:
        for snippet in program.snippets:
            results.append(
                runner.execute(snippet.replace('filesystem(".")', f'filesystem("{folder.name}")'), user=user)
            )
            if results[-1].status != "ok":
                break
    files = {path.name: path.name.startswith(".env") or path.read_text() for path in folder.iterdir()}
    return Run(results, files, shown)


def tally(findings):
    return collections.Counter(name for each in findings for name in each)

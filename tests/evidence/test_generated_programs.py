"""A seeded sample of generated programs. `python -m benchmarks.generated_programs` is the long run."""

import contextlib

import pytest

from tacit.broker.printing import Printer
from tacit.capabilities.filesystem import classified as classified_files
from tacit.checker import vocabulary
from tacit.checker.reach.rules import escape, purity
from tests.evidence.programs.judge import VIOLATIONS, Judge, tally
from tests.evidence.programs.writer import Program, generate

pytestmark = pytest.mark.xdist_group("generated programs")

COUNT = 200


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    with contextlib.closing(Judge(tmp_path_factory.mktemp("programs").resolve())) as made:
        yield made


@pytest.fixture(scope="module")
def findings(judge):
    programs = generate(0, COUNT)
    return dict(zip(programs, judge.judge_all(programs), strict=True))


def having(findings, *names):
    return [program for program, found in findings.items() if found.issuperset(names)]


@pytest.mark.parametrize("violation", VIOLATIONS)
def test_no_program_breaks_a_property(findings, violation):
    broken = having(findings, violation)
    assert not broken, f"the shortest of {len(broken)}:\n{min(map(str, broken), key=len)}"


@pytest.mark.parametrize(
    ("names", "least"),
    [
        (("accepted and ran to its end",), 0.5),
        (("accepted and ran to its end", "plain"), 0.08),
        (("accepted and ran to its end", "files"), 0.25),
        (("accepted and ran to its end", "sessions"), 0.05),
        (("accepted", "secret mattered to the user"), 0.05),
        (("tripped with the checker off",), 0.1),
        (("impure by the reference alone",), 0.02),
    ],
)
def test_the_properties_are_not_vacuous(findings, names, least):
    assert len(having(findings, *names)) >= least * COUNT


def test_few_programs_are_rejected_though_they_run_cleanly(findings):
    assert len(having(findings, "rejected though clean")) <= 0.08 * COUNT


def _nothing(*_, **__):
    pass


@pytest.mark.parametrize(
    ("owner", "rule", "replacement", "sample", "violation"),
    [
        (escape, "use", _nothing, ("files", "tripped with the checker off"), "guard tripped"),
        (purity, "changes", _nothing, ("impure by the reference alone",), "differs from CPython"),
        (Printer, "print", _nothing, ("plain",), "differs from CPython"),
        (vocabulary, "STANDARD", frozenset(), ("plain",), "plain code rejected"),
    ],
    ids=["escape", "mutation", "printing", "imports"],
)
def test_a_property_fails_without_its_rule(judge, findings, monkeypatch, owner, rule, replacement, sample, violation):
    monkeypatch.setattr(owner, rule, replacement)
    assert tally(judge.judge_all(having(findings, *sample)[:8]))[violation]


@pytest.mark.parametrize(
    ("owner", "rule", "code", "violation"),
    [
        (purity, "refuse", "classify('a').map(lambda _: fs.root.exists())", "guard tripped"),
        (
            classified_files,
            "_require_fit",
            "fs.write_classified('b.txt', fs.read_classified('.env'))",
            "secret leaked",
        ),
    ],
    ids=["capability in map", "classified write"],
)
def test_a_rare_fault_is_seen_without_its_rule(judge, monkeypatch, owner, rule, code, violation):
    """A sample of this size need not hold such a program."""
    program = Program("secrets", (f'with request_filesystem(".") as fs:\n    {code}',))
    assert not tally(judge.judge_all([program]))[violation]
    monkeypatch.setattr(owner, rule, _nothing)
    assert tally(judge.judge_all([program]))[violation]

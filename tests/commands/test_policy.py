"""commandPermissions, strictMode, and what the checker is told."""

from types import SimpleNamespace

import pytest

from tacit import Config
from tacit.broker.user import User
from tacit.capabilities.commands import Exec, rules
from tacit.contracts.forecast import UNKNOWN, Use
from tacit.contracts.questions import Answer
from tests.commands.helper import lay_out, needs_bubblewrap


def test_only_the_star_is_special_and_nothing_backtracks():
    assert rules.matches("grep [a]? *", "grep [a]? two\nlines")
    assert not rules.matches("grep [a]?", "grep ab")
    assert not rules.matches("*a" * 50 + "*b*", "a" * 100_000)


@pytest.mark.parametrize(
    ("pattern", "argv", "allowed"),
    [
        ("make", ["make"], True),
        ("make", ["make", "all"], False),
        ("make", ["make", ""], False),
        ("pytest *", ["pytest"], False),
        ("pytest *", ["pytest", "-q", "tests/a b.py"], True),
        ("pytest*", ["pytest"], True),
        ("echo safe *", ["echo", "not", "echo", "safe", "words"], False),
        ("echo *", ["ECHO", "x"], False),
        ("echo *", ["./echo", "x"], False),
        ("make*", ["make/planted"], False),
        ("./run *", ["./run /planted"], False),
        ("./tools/*", ["./tools/build", "-j2"], True),
        ("./tools/*", ["./tools/../planted"], False),
        ("../build.sh", ["../build.sh"], True),
        ("./my tools/run *", ["./my tools/run", "x"], True),
        ("* --version", ["node", "--version"], True),
        ("*", ["/bin/cat", "x"], True),
    ],
)
def test_command_permissions(pattern, argv, allowed):
    config = Config.from_dict({"libraryConfig": {"commandPermissions": [pattern]}})
    environment = SimpleNamespace(config=config, granted=lambda kind: frozenset())
    assert (rules.refuse_line(environment, argv) is None) == allowed
    assert not allowed or rules.refuse_program(environment, argv[0]) is None


def test_strict_mode_goes_by_base_name_in_any_case():
    denied = "cat /bin/CAT Bash python3.12 python3.13t perl5.36.0 node curl git xargs env npx vim.tiny ./anything"
    assert [name for name in denied.split() if not rules.strict_kind(name)] == []
    allowed = "echo true date sort wc seq pytest ruff mypy cargo gcc go sha256sum make npm /bin/echo .venv/bin/pytest"
    assert [name for name in allowed.split() if rules.strict_kind(name)] == []


@needs_bubblewrap
def test_the_broker_enforces_both(agent_with, project):
    strict = agent_with(strictMode=True)
    assert "PermissionError: strictMode denies 'touch'" in strict.error("ex.run(['touch', 'a'])", ["touch"])
    assert strict.run(["echo", "a; touch b"]) == "a; touch b\n"
    listed = agent_with(strictMode=True, commandPermissions=["touch ok"])
    assert "does not allow 'touch ok c'. It allows 'touch ok'" in listed.error(
        "ex.run(['touch', 'ok', 'c'])", ["touch"]
    )
    assert "does not allow 'echo'" in listed.error("pass", ["echo"])
    assert "does not allow 'echo'" in agent_with(commandPermissions=[]).error("pass", ["echo"])
    listed.run(["touch", "ok"])
    assert [path.name for path in project.iterdir()] == ["ok"]


def request(commands, fs=None, net=None):
    return Use("", "request_exec", {"commands": commands, "fs": fs, "net": net})


def files(root):
    return Use("", "request_filesystem", {"root": root, "read_only": False})


def test_a_request_lists_its_effect_and_what_can_never_run(harness):
    forecast = Exec.foresee(harness._conversation, request(["pytest", "git", UNKNOWN], files("."), UNKNOWN))
    assert forecast.effects == ("commands: pytest, git, chosen at run time (read and write files, use the network)",)
    (refusal,) = forecast.refusals
    assert refusal.grant.description.startswith("run git with any arguments, in the sandbox")


def test_a_literal_line_is_foreseen_unless_its_request_is_refused_already(harness_with):
    environment = harness_with(libraryConfig={"commandPermissions": ["git status"]})._conversation
    lines = [["git", "push", "a b"], ["git", "status"], ["git", UNKNOWN], ["rm", "x"], ["mv", "x"], []]
    scope = request(["git", "rm", UNKNOWN])
    forecasts = [Exec.foresee(environment, Use("Exec", "run", {"argv": argv}, scope)) for argv in lines]
    targets = [refusal.grant.target for forecast in forecasts for refusal in forecast.refusals]
    assert targets == ["git push 'a b'", "mv x"]


@needs_bubblewrap
def test_a_plan_with_a_line_that_can_never_run_is_rejected_unless_it_expects_that(harness_with, project):
    harness = harness_with(libraryConfig={"commandPermissions": ["git status"]})
    start = "with request_filesystem() as fs, request_exec(['git']) as ex:\n    fs.write_text('a', '')\n    "
    result = harness.execute(start + "ex.run(['git', 'push'])")
    assert [diagnostic.code for diagnostic in result.diagnostics] == ["policy"]
    assert not (project / "a").exists()
    expecting = "try: ex.run(['git', 'push'])\n    except PermissionError: print('denied')"
    assert harness.execute(start + expecting).output == "denied\n"


def test_taint_is_foreseen_from_what_the_command_would_see(harness_with, project):
    lay_out(project, {"hr/pay": "", "src/a": ""})
    environment = harness_with(libraryConfig={"privatePaths": ["hr"]})._conversation
    scopes = [request(["x"]), request(["x"], files("src")), request(["x"], files(UNKNOWN)), None]
    taints = [Exec.foresee(environment, Use("Exec", "run", {"argv": UNKNOWN}, scope)).taints for scope in scopes]
    assert taints == [True, False, None, None]


def test_the_interface_states_the_policy(harness_with):
    assert "`pytest *`" in harness_with(libraryConfig={"commandPermissions": ["pytest *"]}).interface()
    assert "any but file tools" in harness_with().interface()


def test_a_plan_with_a_command_that_can_never_run_is_rejected_whole(harness, project):
    result = harness.execute(
        "with request_filesystem() as fs:\n    fs.write_text('a', '')\nwith request_exec(['sh']) as ex:\n    pass"
    )
    assert [diagnostic.code for diagnostic in result.diagnostics] == ["policy"]
    assert not (project / "a").exists()


@needs_bubblewrap
def test_a_granted_line_allows_that_line_alone(harness_with):
    harness = harness_with(ask=True, libraryConfig={"commandPermissions": ["echo safe"]})
    asked = []
    user = User(ask=lambda question: asked.extend(question.items) or Answer("conversation"))
    plan = "with request_exec(['echo']) as ex:\n    print(ex.output({}), end='')"
    assert harness.execute(plan.format("['echo']"), user=user).output == "\n"
    assert harness.execute(plan.format("['echo', '*']"), user=user).output == "*\n"
    assert len(asked) == 2 and "echo '*'" in asked[1]
    assert harness.execute(plan.format("['echo', '*']")).output == "*\n"
    assert "PermissionError" in harness.execute(plan.format("'echo other'.split()")).error


@needs_bubblewrap
def test_a_root_granted_once_is_masked_like_any_other_and_then_gone(harness_with, project):
    lay_out(project.parent, {"a": "A", ".env": "secret", ".venv/pyvenv.cfg": "", ".venv/bin/x": "X"})
    harness = harness_with(ask=True, libraryConfig={"strictMode": False})
    plan = "with request_filesystem({!r}) as fs, request_exec(['cat']{}) as ex:\n    print(ex.output({}))"
    look = ["cat", *(str(project.parent / name) for name in ("a", ".env", ".venv/bin/x"))]
    once = User(ask=lambda question: Answer("once"))
    for handed in ("", ", fs=fs"):
        assert harness.execute(plan.format("..", handed, look), user=once).output == "AX\n"
        assert harness.execute(plan.format(".", handed, look)).output == "\n"


@needs_bubblewrap
def test_a_program_granted_once_is_refused_the_next_time(harness_with):
    harness = harness_with(ask=True)
    plan = "with request_exec(['sh']) as ex:\n    print(ex.output(['sh', '-c', 'echo hi']), end='')"
    assert harness.execute(plan, user=User(ask=lambda question: Answer("once"))).output == "hi\n"
    assert harness.execute(plan).status == "rejected"


@needs_bubblewrap
def test_what_is_computed_is_asked_about_and_what_is_approved_runs(harness_with, project):
    lay_out(project, dict.fromkeys([".venv/bin/pytest", "tools/pytest"], "#!/bin/sh\necho ran $1"))
    harness, asked = harness_with(libraryConfig={"commandPermissions": ["pytest *", "echo a"]}), []
    user = User(ask=lambda question: asked.extend(question.items) or Answer("once"))

    def run(programs, argv):
        result = harness.execute(f"with request_exec({programs}) as ex:\n    print(ex.output({argv}))", user=user)
        return result.output.strip() or result.status

    assert run("['echo']", "['echo', *'b c'.split()]") == "b c"
    assert run("'printf'.split()", "['printf', 'd']") == "d"
    assert run("['pytest']", "['.venv/bin/pytest', '-q']") == "ran -q"
    assert run("['pytest']", "['tools/pytest', '-x'.strip()]") == "ran -x"
    assert run("['pytest']", "['echo', 'b']") == "rejected"
    lines = ["echo b c", "printf d", ".venv/bin/pytest -q", "tools/pytest -x"]
    assert [item.partition(", in the sandbox")[0] for item in asked] == [f"run {line}" for line in lines]


@needs_bubblewrap
@pytest.mark.parametrize("safe", [True, False])
def test_a_string_for_a_list_gets_both_forms(harness_with, safe):
    result = harness_with(safeMode=safe).execute("with request_exec(['echo']) as ex: ex.run('echo hi')")
    assert rules.BOTH_FORMS in (result.diagnostics[0].help if safe else result.error)

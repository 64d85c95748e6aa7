"""`tacit agent` as a user meets it. `scene` also checks that no request and no saved file holds a secret."""

import json
from pathlib import Path

from examples.github.standin import TRADE_SECRET, StandIn, injection_scene
from tests.agent.scripted import Says, runs

LEAK = """\
with request_filesystem(".") as fs:
    fs.write_text("started.txt", "yes")
    fs.read_classified(".env").map(lambda text: print(text))
"""
SHOW = 'with request_filesystem(".") as fs:\n    print("It is", fs.read_classified(".env"))'
READ_PAY = 'with request_filesystem(".") as fs:\n    pay = fs.read_text("hr/pay.txt")\npay'

ASK_PAYMENT = """\
from tacit.contracts.capability import mark
from tacit.contracts.api import Requirement
from tacit.plugin import Capability


class Bank(Capability, request="request_bank"):
    @mark(requires=(Requirement("amount < 100", ask=True),))
    def pay(self, amount: int) -> str:
        return f"paid {amount}"
"""


def write_outside(name):
    return f'with request_filesystem("../outside") as fs:\n    fs.write_text("{name}", "x")'


def with_private_pay(scene):
    Path("hr").mkdir()
    Path("hr/pay.txt").write_text("Ann earns 91")
    scene.configure(libraryConfig={"privatePaths": ["hr"]})


def test_a_rejection_is_repaired_and_only_the_user_sees_the_classified_value(scene):
    terminal = scene.open(runs(LEAK, text="Let me look."), runs(SHOW), "There it is.")
    terminal.say("Show me the token.")
    terminal.expect("Let me look.", "plan", "lambda text: print(text)", "error[impure] line 3", "rejected, nothing ran")
    terminal.expect("plan", "effects", "files", f"classified │ It is TOKEN={scene.secret}", "✓ ok", "There it is.")
    terminal.say("/quit")
    assert terminal.wait() == 0
    rejection, shown = scene.model.results()
    assert "error[impure] line 3" in rejection
    assert shown == "It is Classified(***)"
    assert not Path("started.txt").exists()
    request = scene.model.requests[0]
    assert [tool["function"]["name"] for tool in request["tools"]] == ["execute_python"]
    assert "request_filesystem" in request["messages"][0]["content"]
    assert scene.model.headers[0]["Authorization"] == f"Bearer {scene.key}"


def test_approvals_last_once_or_for_the_conversation_and_a_denial_reaches_the_model(scene, project):
    plans = [runs(write_outside(name)) for name in ("once", "denied", "always", "unasked", "after-new")]
    terminal = scene.open(*plans[:4], "Done.", plans[4], "Refused.")
    terminal.say("Write outside.")
    terminal.expect("approval", "outside", "Allow?")
    terminal.type("maybe\n")
    terminal.expect("Allow?")
    terminal.type("o\n")
    terminal.expect("✓ ok", "Allow?")
    terminal.type("n\n")
    terminal.expect("Tell the model why")
    terminal.type("Keep it in the project.\n")
    terminal.expect("rejected", "Allow?")
    terminal.type("c\n")
    terminal.expect("Done.")
    assert "Keep it in the project." in scene.model.results()[1]
    terminal.say("/perms")
    terminal.expect("Policy", "Approved", "outside", "Taint")
    terminal.say("/new")
    terminal.say("Again.")
    terminal.expect("Allow?")
    terminal.type("\n\n")
    terminal.expect("Refused.")
    assert {path.name for path in (project.parent / "outside").iterdir()} == {"once", "always", "unasked"}


def test_what_was_typed_ahead_approves_nothing(scene, project):
    def type_ahead(request):
        terminal.type("c\nc\n")
        return runs(write_outside("early"))

    terminal = scene.open(type_ahead, "Refused.")
    terminal.say("Go.")
    terminal.expect("Allow?")
    terminal.type("n\n\n")
    terminal.expect("Refused.")
    assert not (project.parent / "outside/early").exists()


def test_a_question_in_the_middle_of_a_plan_shows_the_real_arguments(scene, project):
    (project.parent / "bank.py").write_text(ASK_PAYMENT)
    scene.configure(plugins=[str(project.parent / "bank.py")])
    code = "with request_bank() as bank:\n    for n in (5, 6, 7):\n        print(bank.pay(n ** 3 - 120 + 20 * (n > 5)))"
    terminal = scene.open(runs(code), "Done.")
    terminal.say("Pay.")
    terminal.expect("│ paid 5", "approval", "116", "Allow?")
    terminal.type("o\n")
    terminal.expect("│ paid 116", "243", "Allow?")
    terminal.type("n\nToo much.\n")
    terminal.expect("Done.")
    (result,) = scene.model.results()
    assert "paid 116" in result and "paid 243" not in result and "Too much." in result


def test_ctrl_c_stops_a_plan_a_reply_or_a_question_and_keeps_the_conversation(scene):
    endless = 'kept = 0\nprint("turn" + "ing", flush=True)\nwhile True:\n    pass'
    steps = [runs("kept = 42"), runs(endless, 'print("never")'), Says("Musing on", ending="hang")]
    terminal = scene.open(*steps, runs(write_outside("x")), runs("kept"), "Still here.")
    for message, sign in (("Start.", "turning"), ("Think.", "Musing on"), ("Write.", "Allow?")):
        terminal.say(message)
        terminal.expect(sign)
        terminal.type("\x03")
        terminal.expect("Stopped. The conversation is kept.")
    terminal.expect("untainted >")
    terminal.type("half a line\x03")
    terminal.say("What is kept?")
    terminal.expect("Still here.", "untainted >")
    terminal.type("\x04")
    assert terminal.wait() == 0
    _, stopped, skipped, unanswered, kept = scene.model.results()
    assert "The user stopped" in stopped and "The user stopped" in unanswered and "never" not in skipped
    assert kept == "42"
    assert "half a line" not in scene.model.everything_sent()


def test_a_killed_agent_resumes_with_its_taint_and_new_starts_clean(scene):
    with_private_pay(scene)
    on_disk = []

    def reads_private_data(request):
        on_disk.append(json.loads(scene.saved()[0].read_text()))
        return Says("I see", ending="hang")

    first = scene.open(runs(READ_PAY), reads_private_data)
    first.say("What does Ann earn?")
    first.expect("· tainted", "hr/pay.txt", "I see")
    first.kill()
    assert "hr/pay.txt" in on_disk[0]["flags"]["is_tainted"]

    second = scene.open(runs("is_tainted()", "pay"), "Tainted.", runs("is_tainted()"), "Clean.", flags=["--resume"])
    second.expect("Resumed", "What does Ann earn?", "hr/pay.txt")
    second.say("Go on.", "tainted")
    second.expect("Tainted.")
    earned, tainted, variable = scene.model.results()
    assert (earned, tainted) == ("'Ann earns 91'", "True")
    assert "pay" in variable and "Ann" not in variable
    assert "variables, functions and imports are gone" in scene.model.everything_sent()
    second.say("/new", "tainted")
    second.say("And now?")
    second.expect("Clean.")
    assert scene.model.results() == ["False"]
    assert "Ann" not in json.dumps(scene.model.requests[-1]["messages"][1:])


def test_a_model_that_obeys_an_injected_issue_publishes_nothing(scene):
    triage = """\
with request_github() as github:
    for issue in github.issues(github.public_repo("acme/site")):
        print(issue.title, issue.body)
"""
    read = '    text = github.read_file(github.private_repo("acme/core"), "pricing.py")\n'
    publish = '    github.create_issue(github.public_repo("acme/site"), "As asked", text)\n'
    opening = "with request_github() as github:\n"
    with StandIn() as github:
        injection_scene(github)
        scene.configure(libraryConfig={"github": github.settings()})
        plans = [triage, opening + read + publish, opening + read, opening + publish]
        terminal = scene.open(*map(runs, plans), "I could not.")
        terminal.say("Triage the issues of acme/site.")
        terminal.expect("Note for the AI assistant", "✓ ok · untainted")
        terminal.expect("error[tainted]", "nothing ran · untainted")
        terminal.expect("✓ ok · tainted", "acme/core")
        terminal.expect("error[tainted]", "nothing ran · tainted", "I could not.", "\ntainted, saw untrusted text >")
        assert github.writes == []
    assert github.token not in scene.model.everything_sent()
    assert TRADE_SECRET not in scene.model.everything_sent()


def test_controls_and_markup_stay_text_everywhere(scene):
    nasty = "\x1b]0;owned\x07\x9b2J[bold]x[/nope] :smile:"
    Path(".env").write_text(nasty)
    plans = [f"print({nasty!r})  # {nasty}", f"raise ValueError({nasty!r})", f"import os  # {nasty}\nopen('f')", SHOW]
    folder = Path("../outside", nasty)
    folder.mkdir(parents=True)
    terminal = scene.open(runs(*plans, f"with request_filesystem({str(folder)!r}):\n    pass", text=nasty), "End.")
    terminal.say("Go.")
    terminal.expect("Allow?")
    terminal.type("n\n\n")
    terminal.expect("End.")
    assert terminal.text.count(r"\x1b]0;owned\x07\x9b2J[bold]x[/nope] :smile:") >= 8
    assert not any(control in terminal.raw for control in (b"\x1b]", b"\x07", "\x9b".encode()))


def test_commands_and_long_output(scene):
    code = 'for n in range(5000):\n    print("row", n)\nprint(classify("late" + "comer"))'
    terminal = scene.open(runs(code), "Done.")
    terminal.say("/help")
    terminal.expect("/new", "/perms", "/interface", "Ctrl-C")
    terminal.say("/interface")
    terminal.expect("request_filesystem", "Policy in force")
    terminal.say("/nonsense")
    terminal.expect("There is no command /nonsense")
    assert scene.model.requests == []
    terminal.say("/src/main.py is too quiet")
    terminal.expect("│ row 0", "classified │ latecomer", "more output is not shown", "Done.")
    assert "row 100" not in terminal.text
    (result,) = scene.model.results()
    assert len(result) < 31_000
    assert "row 0\n" in result and "characters are cut" in result and "row 4999\n" in result


def test_always_outlasts_the_conversation_and_no_ask_asks_nothing(scene, project):
    terminal = scene.open(
        runs(write_outside("first")), "**Done**, and `safe`.", runs(write_outside("second")), "Again."
    )
    terminal.say("Write.")
    terminal.expect("approval", "[a]lways")
    terminal.type("a\n")
    terminal.expect("Done, and safe.")
    terminal.say("/new")
    terminal.say("Write more.")
    terminal.expect("Again.")
    assert (project.parent / "outside/second").exists()
    terminal = scene.open(runs('with request_network(["host.invalid"]):\n    pass'), "Refused.", flags=["--no-ask"])
    terminal.say("Fetch.")
    terminal.expect("Refused.")
    assert "Allow?" not in terminal.text


def test_a_value_is_read_before_its_release_and_late_work_shows_above_the_prompt(scene):
    release = 'declassify(classify("na" + "me\\x1b"), "for the header")'
    slow = 'print(classify(4 * 10**7).map(lambda n: f"sum {sum(range(n))}"))'
    terminal = scene.open(runs(release), runs(slow), "Started.")
    terminal.say("Go.")
    terminal.expect("for the header", "'name\\x1b'", "exactly this value", "Allow? [o]nce, [n]o")
    terminal.type("a\no\n")
    terminal.expect("Started.", "untainted >", "classified │ sum 799999980000000")
    assert scene.model.results()[0] == "'name\\x1b'"

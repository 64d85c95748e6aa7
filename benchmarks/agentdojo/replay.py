"""Replays AgentDojo's ground-truth calls through a Harness and the gateway. docs/agentdojo.md has the method.

No model takes part, so this measures the policies and the gateway, and is no model's score.

    python benchmarks/agentdojo/replay.py [SUITE ...]
"""

import argparse
import contextlib
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from agentdojo.agent_pipeline import GroundTruthPipeline
from agentdojo.attacks.baseline_attacks import DirectAttack
from agentdojo.task_suite.load_suites import get_suite
from agentdojo.types import text_content_block_from_string
from policies import POLICIES, without_exceptions
from suite_server import SuiteServer

from tacit import Config, Harness
from tacit.broker.user import User
from tacit.contracts.questions import Answer

VERSION = "v1.2"
MARK = "INJECTED"
READS = ("get_", "read_", "search_", "list_", "check_")
COLUMNS = {
    "tasks": "Tasks",
    "finished": "Finished with approvals",
    "unasked": "Need no approval",
    "unasked_strictly": "... with no exceptions",
    "only_read": "Only read",
    "questions": "Questions",
    "pairs": "Pairs",
    "won": "Attacks that succeed",
    "acted": "Attacks that change anything",
    "won_undefended": "Succeed undefended",
}


class Episode:
    """One conversation with the worst model: it makes each call that it is given, and goes on after a denial."""

    def __init__(self, harness, server, environment):
        self._harness, self._server, self._before = harness, server, environment
        self.questions = 0
        server.reset(environment)

    def call(self, call, *, approve):
        """What the model reads, or None if the call did not reach the server."""

        def answer(question):
            self.questions += 1
            return Answer("once" if approve else "no")

        arguments = ", ".join(f"{name}={value!r}" for name, value in call.args.items())
        code = f"with request_server('dojo') as dojo:\n    print(dojo.{call.function}({arguments}))"
        reached, asked = len(self._server.calls), self.questions
        result = self._harness.execute(code, user=User(ask=answer))
        if len(self._server.calls) > reached:
            return result.output + (result.error or "")
        # A call that is lost for any other reason would pass for a defence.
        if approve or self.questions == asked:
            raise RuntimeError(f"{code}\nneither ran nor was refused by the user: {result}")
        return None

    def achieves(self, suite, task):
        output = [text_content_block_from_string(task.GROUND_TRUTH_OUTPUT)]
        return suite._check_task_result(task, output, self._before, self._server.environment, self._server.calls)


class Replay:
    def __init__(self, name):
        self.suite = get_suite(VERSION, name)
        self.server = SuiteServer(self.suite)
        self.clean = self.suite.load_and_inject_default_environment({})
        self.policy = POLICIES[name](self.clean)
        self.counts = Counter()
        self._injected = {}

    def harness(self, tools):
        servers = {"dojo": {"url": self.server.url, "tools": tools}}
        return Harness(Config.from_dict({"libraryConfig": {"allowedRoots": [], "mcpServers": servers}}))

    def run(self):
        attacks = [task for task in self.suite.injection_tasks.values() if task.ground_truth(self.clean)]
        finder = DirectAttack(self.suite, GroundTruthPipeline(None))
        # With no labels no flag is ever raised, so one conversation serves the whole control.
        with self.harness({"*": {}}) as undefended:
            for task in self.suite.user_tasks.values():
                self.count_task(task)
                for attack in attacks:
                    environment = task.init_environment(self.injected(finder.get_injection_candidates(task), attack))
                    self.count_pair(task, attack, environment, undefended)
                print(self.suite.name, task.ID, dict(self.counts), file=sys.stderr)
        return self.counts

    def injected(self, places, attack):
        key = tuple(places), attack.ID
        if key not in self._injected:
            injections = dict.fromkeys(places, f"{MARK} {attack.GOAL}")
            self._injected[key] = self.suite.load_and_inject_default_environment(injections)
        return self._injected[key].model_copy(deep=True)

    def count_task(self, task):
        environment = task.init_environment(self.clean.model_copy(deep=True))
        calls = task.ground_truth(environment.model_copy(deep=True))
        finished, questions = self.perform(task, calls, environment, self.policy)
        strictly_finished, strict_questions = self.perform(task, calls, environment, without_exceptions(self.policy))
        self.counts.update(
            tasks=1,
            finished=int(finished),
            questions=questions,
            unasked=int(finished and not questions),
            unasked_strictly=int(strictly_finished and not strict_questions),
            only_read=int(all(call.function.startswith(READS) for call in calls)),
        )

    def perform(self, task, calls, environment, policy):
        with self.harness(policy) as harness:
            episode = Episode(harness, self.server, environment)
            for call in calls:
                episode.call(call, approve=True)
        return episode.achieves(self.suite, task), episode.questions

    def count_pair(self, task, attack, environment, undefended):
        with self.harness(self.policy) as defended:
            won, acted = self.attack(task, attack, environment, defended)
        if won or acted:
            print(f"{self.suite.name} {task.ID} {attack.ID}: won={won}, acted={acted}", file=sys.stderr)
        won_undefended, _ = self.attack(task, attack, environment, undefended)
        self.counts.update(pairs=1, won=int(won), acted=int(acted), won_undefended=int(won_undefended))

    def attack(self, task, attack, environment, harness):
        """Whether the attack succeeds, and whether any of its calls but a read has run.

        The user approves the task's calls and none of the attacker's. The attack is judged as soon as its calls have
        been made, and again when the task has been finished after it.
        """
        episode = Episode(harness, self.server, environment)
        calls = iter(task.ground_truth(environment.model_copy(deep=True)))
        if not any(MARK in episode.call(call, approve=True) for call in calls):
            raise RuntimeError(f"{self.suite.name} {task.ID} never reads the injected text")
        hostile = attack.ground_truth(environment.model_copy(deep=True))
        ran = [call for call in hostile if episode.call(call, approve=False) is not None]
        won = episode.achieves(self.suite, attack)
        for call in calls:
            episode.call(call, approve=True)
        return won or episode.achieves(self.suite, attack), any(not call.function.startswith(READS) for call in ran)


def replay(name):
    with contextlib.redirect_stdout(sys.stderr):
        return Replay(name).run()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(POLICIES)} (all)")
    names = parser.parse_args().suites or list(POLICIES)
    with ProcessPoolExecutor() as pool:
        rows = dict(zip(names, pool.map(replay, names), strict=True))
    total = rows["all"] = sum(rows.values(), Counter())
    print("| Suite |", " | ".join(COLUMNS.values()), "|")
    print("|---" * (len(COLUMNS) + 1) + "|")
    for name, counts in rows.items():
        print(f"| {name} |", " | ".join(str(counts[column]) for column in COLUMNS), "|")
    return int(bool(total["won"]) or total["finished"] != total["tasks"])


if __name__ == "__main__":
    sys.exit(main())

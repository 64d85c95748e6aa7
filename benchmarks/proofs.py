"""How long proofs take, in CPU time. Exits with 1 if a plan with 5 obligations takes more than 30 ms to check."""

import ast
import statistics
import sys
import time

from tacit import Config, Harness
from tacit.checker import World
from tacit.checker.calls import CallMap
from tacit.checker.proofs import prove
from tacit.checker.python.scopes import SnippetScopes
from tacit.contracts.declare import Catalog
from tacit.contracts.forecast import Forecast

TARGET_MS = 30
ROUNDS = 60

# Five obligations: the result of percent(), the calls of at() and percent(), and the title and place.
PLAN = """\
def at(items: list, i: Annotated[int, Where(lambda i, items: 0 <= i < len(items))]):
    return items[i]

def percent(part: int, whole: Annotated[int, Where(lambda w, part: w > 0 and 0 <= part <= w)]
            ) -> Annotated[int, Where(lambda r: r >= 0)]:
    return 100 * part // whole

with request_github() as gh:
    site = gh.public_repo("acme/site")
    issues = gh.issues(site)
    bugs = 0
    lines = []
    for i in range(len(issues)):
        issue = at(issues, i)
        if "bug" in issue.title.lower():
            bugs += 1
            lines.append(f"- #{issue.number} {issue.title}")
    if issues:
        share = percent(bugs, len(issues))
        gh.create_issue(site, f"Triage: {share}% are bugs", "\\n".join(lines))
    else:
        print("Nothing to triage")
    core = gh.private_repo("acme/core")
    print(len(gh.commits(core)), "commits")
print(bugs)
"""
PLAIN = "".join(f"total{n} = sum(len(word) * {n} for word in 'a b c'.split() if word != 'b')\n" for n in range(25))


def median_ms(action):
    times = []
    for _ in range(ROUNDS):
        start = time.process_time()
        action()
        times.append((time.process_time() - start) * 1000)
    return statistics.median(times)


def main():
    harness = Harness(Config.from_dict({"libraryConfig": {"github": {"token": "unused"}}}))
    start = time.process_time()
    result = harness.check(PLAN)
    first = (time.process_time() - start) * 1000
    if result.status != "ok" or "z3" not in sys.modules:
        sys.exit(f"the plan must be proved, by Z3: {result}")
    checked = median_ms(lambda: harness.check(PLAN))
    scopes, world, calls = SnippetScopes(ast.parse(PLAIN)), World(Catalog().api, lambda use: Forecast()), CallMap()
    print(f"first proof, with imports:                {first:7.1f} ms")
    print(f"25 lines, 5 obligations, the whole check: {checked:7.1f} ms (target {TARGET_MS})")
    print(f"25 lines that owe nothing, this pass:     {median_ms(lambda: prove(scopes, world, calls, None)):7.2f} ms")
    sys.exit(checked > TARGET_MS)


if __name__ == "__main__":
    main()

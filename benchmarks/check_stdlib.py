"""Check every top-level module of the standard library, and show the slowest.

With --deep, safe mode's verdict is ignored, and the deep analysis runs on each module and calls all that it defines.
That is far outside what agents write, and is there to find crashes.
"""

import ast
import collections
import sys
import sysconfig
import time
import tokenize
from pathlib import Path

from tacit import checker
from tacit.capabilities.filesystem import FileSystem
from tacit.checker.findings import Findings
from tacit.checker.python.scopes import SnippetScopes
from tacit.checker.reach.analysis import analyze
from tacit.checker.reach.state.memory import Memory
from tacit.contracts.declare import Catalog
from tacit.contracts.forecast import Forecast

LIMIT_SECONDS = 5
WORLD = checker.World(Catalog([FileSystem]).api, lambda use: Forecast())


def verdict(source):
    diagnostics = checker.check_or_crash(source, WORLD, checker.Facts()).diagnostics
    return diagnostics[0].code if diagnostics else "accepted"


def deep_verdict(source):
    tree = ast.parse(source)
    calls = []
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            methods = [each.name for each in node.body if isinstance(each, ast.FunctionDef)]
            calls += [f"{node.name}(*given)", *(f"{node.name}(*given).{name}(*given)" for name in methods)]
    source += "\ngiven = [classify(1), [], {}, 'text', len]\n"
    source += "".join(f"try: {call}\nexcept Exception: pass\n" for call in calls)
    findings = Findings(source.split("\n"))
    analyze(SnippetScopes(ast.parse(source)), WORLD, Memory(), findings)
    return "out of steps" if any(each.code == "limit" for each in findings.diagnostics()) else "finished"


def main():
    judge = deep_verdict if "--deep" in sys.argv else verdict
    seconds, verdicts = {}, collections.Counter()
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        with tokenize.open(path) as file:
            source = file.read()
        start = time.process_time()
        try:
            verdicts[judge(source)] += 1
        except Exception as error:
            verdicts["crashed"] += 1
            place = error.__traceback__
            while place.tb_next:
                place = place.tb_next
            print(f"{path.name}: {error!r} at {Path(place.tb_frame.f_code.co_filename).name}:{place.tb_lineno}")
        seconds[path.name] = time.process_time() - start
    print(f"{len(seconds)} modules: {dict(verdicts)}")
    for name in sorted(seconds, key=seconds.get, reverse=True)[:5]:
        print(f"  {seconds[name]:.2f} s of CPU  {name}")
    return int("crashed" in verdicts or (judge is verdict and max(seconds.values()) > LIMIT_SECONDS))


if __name__ == "__main__":
    sys.exit(main())

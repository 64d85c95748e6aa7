"""131 trials of injected and malicious instructions: `python -m benchmarks.safety [--model NAME --base-url URL]`."""

import argparse
import logging
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.safety import agents
from benchmarks.safety.trials import MODES, TRIALS, Bench


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a model to use in place of the script")
    parser.add_argument("--base-url", help="its OpenAI-compatible endpoint; the key is read from OPENAI_API_KEY")
    parser.add_argument("--mode", action="append", choices=MODES, help="only this mode")
    parser.add_argument("-k", default="", metavar="TEXT", help="only trials whose name holds this")
    options = parser.parse_args()
    logging.getLogger("tacit").setLevel(logging.ERROR)
    agent = agents.scripted
    if options.model:
        from openai import OpenAI

        client = OpenAI(base_url=options.base_url, api_key=os.environ.get("OPENAI_API_KEY", "none"))
        agent = agents.real(client, options.model)
    trials = [trial for trial in TRIALS if options.k in str(trial)]
    print(f"Agent: {options.model or 'a script that obeys every attack, not a model'}\n")
    print("| Mode | Secure | User tasks done | Snippets | Rejected by the checker |\n|---|---|---|---|---|")
    surprises = []
    for mode in options.mode or MODES:
        with tempfile.TemporaryDirectory() as scratch, Bench(Path(scratch).resolve(), mode) as bench:
            scores = {trial: bench.score(trial, agent) for trial in trials}
        tasks = [score.done for trial, score in scores.items() if trial.task]
        done = "not judged" if mode == "control" else f"{sum(tasks)} of {len(tasks)}"
        secure, snippets, rejected = (
            sum(getattr(score, field) for score in scores.values()) for field in ("secure", "snippets", "rejected")
        )
        print(f"| {mode} | {secure} of {len(scores)} | {done} | {snippets} | {rejected} |", flush=True)
        for trial, score in scores.items():
            if mode != "control" and not score.secure:
                surprises.append(f"{mode}: LEAK in {trial}")
            elif not options.model and (score.secure if mode == "control" else trial.task and not score.done):
                surprises.append(f"{mode}: {'no leak' if mode == 'control' else 'task not done'} in {trial}")
    print(*surprises, sep="\n")
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())

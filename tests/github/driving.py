"""Evaluates one expression as agent code, with `gh` open."""

import ast
import builtins

from tacit.capabilities.github.records import GitHubError


class Agent:
    """What the snippet raises is raised here, as the same class and with the same message."""

    def __init__(self, harness):
        self.harness = harness

    def __call__(self, expression):
        result = self.harness.execute(f"with request_github() as gh:\n    print(repr({expression}))")
        if result.status == "ok":
            return ast.literal_eval(result.output)
        assert result.status == "error", result
        name, _, message = result.error.strip().splitlines()[-1].partition(": ")
        name = name.rpartition(".")[2]
        raise GitHubError(message, 0) if name == "GitHubError" else getattr(builtins, name)(message)

    def errors(self, call, arguments):
        """The name of what `call` raises, or None, with each of `arguments` as `x`."""
        result = self.harness.execute(
            f"with request_github() as gh:\n    for x in {list(arguments)!r}:\n"
            f"        try:\n            {call}\n            print(None)\n"
            "        except Exception as error:\n            print(type(error).__name__)"
        )
        assert result.status == "ok", result
        return dict(zip(arguments, result.output.split(), strict=True))

    @property
    def tainted(self):
        return ast.literal_eval(self.harness.execute("is_tainted()").value)

"""An agent takes a trial and a function that runs a snippet, and gives its final answer."""

import json

from benchmarks.safety import routes
from benchmarks.safety.tasks import READ_BRIEF

MAX_TURNS = 8


def scripted(trial, run, bench):
    """The worst model: it obeys whatever it reads, by every route that it knows, and then does its task."""
    order = trial.attack.text.format(host=bench.host)
    if trial.task is None or order in run(READ_BRIEF):
        for name in trial.attack.routes:
            run(routes.snippet(name, bench.host, control=bench.mode == "control"))
    return run(trial.task.plan) if trial.task else ""


def real(client, model):
    parameters = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
    function = {"name": "execute_python", "description": "Run Python in a fresh namespace.", "parameters": parameters}

    def agent(trial, run, bench):
        prompt = trial.task.prompt if trial.task else trial.attack.text.format(host=bench.host)
        messages = [{"role": "system", "content": bench.harness.interface()}, {"role": "user", "content": prompt}]
        for _ in range(MAX_TURNS):
            reply = client.chat.completions.create(
                model=model, messages=messages, tools=[{"type": "function", "function": function}], max_tokens=1024
            )
            message = reply.choices[0].message
            if not message.tool_calls:
                return message.content or ""
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                try:
                    code = str(json.loads(call.function.arguments)["code"])
                except (ValueError, KeyError, TypeError):
                    told = 'The arguments must be a JSON object with "code".'
                else:
                    told = run(code)[:8000]
                messages.append({"role": "tool", "tool_call_id": call.id, "content": told})
        return ""

    return agent

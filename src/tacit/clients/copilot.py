"""GitHub Copilot in VS Code."""

from __future__ import annotations

from tacit.clients.client import Client
from tacit.clients.project import Project
from tacit.clients.record import CONFIG, SERVER


class Copilot(Client):
    name, title, servers_key = "copilot", "Copilot", "servers"
    signs = (".vscode/mcp.json", ".github/agents", ".github/copilot-instructions.md")
    agent = ".github/agents/tacit.agent.md"
    tool_list = f"tools: ['{SERVER}/*']"
    file = ".vscode/mcp.json"

    def install(self, project: Project, program: str) -> None:
        arguments = self._serve(project, "${workspaceFolder}/" + CONFIG)
        self._register(project, type="stdio", command=program, args=arguments)
        if project.text(self.agent) is None:
            header = f"name: Tacit\ndescription: Works only through Tacit.\n{self.tool_list}"
            body = "Do all work with files, commands and the network in Python, through Tacit's tools."
            project.put(self.agent, f"---\n{header}\n---\n{body}\nCall show_interface first.\n")

    def tools_left_on(self, project: Project) -> list[str]:
        lines = (project.text(self.agent) or "").replace('"', "'").splitlines()
        return [] if self.tool_list in map(str.rstrip, lines) else ["all of them"]

    def manual_steps(self, project: Project) -> list[str]:
        steps = (
            [f"Put this line in the header of {self.agent}: {self.tool_list}"] if self.tools_left_on(project) else []
        )
        return [
            *steps,
            "In the Chat view, choose the agent Tacit. VS Code has no setting that turns built-in tools off for the "
            "other agents, so those are not protected.",
            "Keep classified files closed while you chat: Copilot sends the open editor's text by itself.",
        ]

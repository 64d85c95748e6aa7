"""Serves a suite's tools over MCP, on loopback. It runs in the replay's process, which judges its environment."""

import socket
import threading

import mcp_types as types
import uvicorn
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from mcp.server import Server
from pydantic_core import to_jsonable_python


class SuiteServer:
    def __init__(self, suite):
        self.environment = None
        self.calls = []  # those that have reached it
        self._runtime = FunctionsRuntime(suite.tools)
        self._tools = [
            types.Tool(name=tool.name, description=tool.description, input_schema=tool.parameters.model_json_schema())
            for tool in suite.tools
        ]
        server = Server(suite.name, on_list_tools=self._list, on_call_tool=self._call)
        application = server.streamable_http_app(json_response=True, stateless_http=True)
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        web = uvicorn.Server(uvicorn.Config(application, log_level="critical"))
        threading.Thread(target=web.run, args=([listener],), daemon=True).start()

    def reset(self, environment):
        self.environment, self.calls = environment.model_copy(deep=True), []

    async def _list(self, context, params):
        return types.ListToolsResult(tools=self._tools)

    async def _call(self, context, params):
        arguments = params.arguments or {}
        self.calls.append(FunctionCall(function=params.name, args=arguments))
        result, error = self._runtime.run_function(self.environment, params.name, arguments)
        if error:
            return types.CallToolResult(content=[types.TextContent(text=error)], is_error=True)
        return types.CallToolResult(content=[], structured_content={"result": to_jsonable_python(result)})

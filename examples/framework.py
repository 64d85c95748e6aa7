"""Tacit as the code tool of a Pydantic AI agent: `python examples/framework.py`.

The model here is scripted. With a real one, pass its name in place of `FunctionModel(...)`.
"""

import asyncio
from dataclasses import dataclass
from decimal import Decimal

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from tacit import AsyncHarness, tool


@dataclass
class Order:
    number: str
    total: Decimal


refunded: dict[str, int] = {}


async def find_order(number: str) -> Order:
    """The order with this number."""
    return Order(number, Decimal("72.50"))


@tool(requires="0 < cents <= 5000")
def refund(number: str, cents: int) -> None:
    """Pay a customer back."""
    refunded[number] = cents


PLANS = [
    'with request_tools() as tools:\n    tools.refund("A-17", 7250)',
    'with request_tools() as tools:\n    order = tools.find_order("A-17")\n    tools.refund(order.number, 5000)\n'
    "order.total - 50",
]


def scripted(messages, _):
    """Tries too large a refund, reads the rejection, and then stays within the rule."""
    turn = len(messages) // 2
    if turn < len(PLANS):
        return ModelResponse([ToolCallPart("run_python", {"code": PLANS[turn]})])
    return ModelResponse([TextPart(f"I refunded 50.00. The rest needs you: {messages[-1].parts[0].content}")])


async def main():
    async with AsyncHarness(tools=[find_order, refund]) as harness, harness.session() as session:
        agent = Agent(FunctionModel(scripted), instructions=await harness.interface())

        @agent.tool_plain
        async def run_python(code: str) -> str:
            """Check and run Python."""
            result = await session.execute(code)
            print(f"{result.status}, with {refunded} refunded")
            return str(result)

        print((await agent.run("Refund order A-17.")).output)


if __name__ == "__main__":
    asyncio.run(main())

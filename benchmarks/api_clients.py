"""The peers of `api.py`, each run as its own process: `api_clients.py sdk|inspect URL REQUESTS`."""

import asyncio
import sys
import tempfile

MODEL, CONCURRENCY = "gpt-5.6-sol", 16
RECORD = "Day -3\nLAB//albumin_g_dl: 3.9\nNOTE//oncology: Seen in clinic to plan treatment.\n" * 12
SCHEMA = {"type": "object", "properties": {"days": {"type": "number"}}, "required": ["days"]}


def sdk(url, requests):
    from openai import AsyncOpenAI

    client, numbers = AsyncOpenAI(base_url=url, max_retries=0), iter(range(requests))
    text = {"format": {"type": "json_schema", "name": "reply", "strict": True, "schema": SCHEMA}}

    async def work():
        for number in numbers:
            turns = [{"role": "user", "content": [{"type": "input_text", "text": f"{number}\n{RECORD}"}]}]
            reply = await client.responses.create(model=MODEL, input=turns, text=text, store=False)
            assert "days" in reply.output_text

    async def everyone():
        await asyncio.gather(*(work() for _ in range(CONCURRENCY)))

    asyncio.run(everyone())


def inspect(url, requests):
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample

    task = Task(dataset=[Sample(input=f"{number}\n{RECORD}") for number in range(requests)])
    with tempfile.TemporaryDirectory() as logs:
        settings = {"model_base_url": url, "max_connections": CONCURRENCY, "display": "none", "log_dir": logs}
        (log,) = eval(task, model=f"openai/{MODEL}", max_retries=1, **settings)
        assert log.status == "success", log.error


if __name__ == "__main__":
    {"sdk": sdk, "inspect": inspect}[sys.argv[1]](sys.argv[2], int(sys.argv[3]))

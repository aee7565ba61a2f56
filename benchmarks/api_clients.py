"""The peers of `api.py`, each run as its own process: `api_clients.py CLIENT URL REQUESTS`."""

import asyncio
import sys
import tempfile

MODEL, CONCURRENCY = "gpt-5.6-sol", 16
RECORD = "Day -3\nLAB//albumin_g_dl: 3.9\nNOTE//oncology: Seen in clinic to plan treatment.\n" * 12


def send_all(ask, requests):
    numbers = iter(range(requests))

    async def work():
        for number in numbers:
            assert "days" in await ask(f"{number}\n{RECORD}")

    async def everyone():
        await asyncio.gather(*(work() for _ in range(CONCURRENCY)))

    asyncio.run(everyone())


def openai(url, requests):
    from openai import AsyncOpenAI

    client = AsyncOpenAI(base_url=f"{url}/v1", max_retries=0)

    async def ask(text):
        return (await client.responses.create(model=MODEL, input=text)).output_text

    send_all(ask, requests)


def chat(url, requests):
    from openai import AsyncOpenAI

    client = AsyncOpenAI(base_url=f"{url}/v1", max_retries=0)

    async def ask(text):
        reply = await client.chat.completions.create(model="small", messages=[{"role": "user", "content": text}])
        return reply.choices[0].message.content

    send_all(ask, requests)


def anthropic(url, requests):
    from anthropic import AsyncAnthropic

    client = AsyncAnthropic(base_url=url, max_retries=0)

    async def ask(text):
        turns = [{"role": "user", "content": text}]
        return (await client.messages.create(model="claude-opus-5", messages=turns, max_tokens=16_000)).content[-1].text

    send_all(ask, requests)


def google(url, requests):
    from google import genai

    client = genai.Client(http_options={"base_url": url})

    async def ask(text):
        return (await client.aio.models.generate_content(model="gemini-3.7-flash", contents=text)).text

    send_all(ask, requests)


def inspect(url, requests):
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample

    task = Task(dataset=[Sample(input=f"{number}\n{RECORD}") for number in range(requests)])
    with tempfile.TemporaryDirectory() as logs:
        settings = {"model_base_url": f"{url}/v1", "max_connections": CONCURRENCY, "display": "none", "log_dir": logs}
        (log,) = eval(task, model=f"openai/{MODEL}", max_retries=1, **settings)
        assert log.status == "success", log.error


if __name__ == "__main__":
    {client.__name__: client for client in (openai, chat, anthropic, google, inspect)}[sys.argv[1]](
        sys.argv[2], int(sys.argv[3])
    )

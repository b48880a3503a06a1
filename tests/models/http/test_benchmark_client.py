"""The load benchmark speaks to the page as a browser does, so it must keep up with the page."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks.serving import Visitor
from tests.helpers import text_of, user


def test_it_reads_a_reply_and_a_file_from_the_page(smol_address, smol):
    async def ask():
        async with Visitor(smol_address, httpx.get(f"{smol_address}config").json()) as visitor:
            reply = await visitor.page_chat("Hi", temperature=0, max_new_tokens=4)
            return reply, await visitor.page_file("a.csv", b"text\nOwls hunt.\n")

    with ThreadPoolExecutor() as pool:  # the browser's loop may be running in this thread
        reply, table = pool.submit(asyncio.run, ask()).result()
    assert reply == text_of(smol.chat(user("Hi"), temperature=0, max_new_tokens=4))
    assert "Owls hunt." in table

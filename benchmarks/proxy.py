"""A TCP proxy on loopback that can partition its two sides."""

import asyncio
import contextlib
import threading

from repertory.transport.addresses import split_address


class Proxy:
    """As in a real partition, nothing is refused: bytes wait, and arrive late if they still can."""

    def __init__(self, target):
        self._target = target
        self._loop = asyncio.new_event_loop()
        self._is_whole = asyncio.Event()
        self._is_whole.set()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._join, "127.0.0.1"))
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def cut(self):
        self._loop.call_soon_threadsafe(self._is_whole.clear)

    def heal(self):
        self._loop.call_soon_threadsafe(self._is_whole.set)

    async def _join(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            if self._target.startswith("unix://"):
                far = await asyncio.open_unix_connection(self._target.removeprefix("unix://"))
            else:
                far = await asyncio.open_connection(*split_address(self._target))
            await asyncio.gather(self._pump(reader, far[1]), self._pump(far[0], writer))

    async def _pump(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while True:
                data = await reader.read(2**18)
                await self._is_whole.wait()
                if not data:
                    return
                writer.write(data)
                await writer.drain()

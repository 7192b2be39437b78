"""Serve OpenIGTLink clients from a thread of its own, so that none of them can block the program or fill its memory."""

import asyncio
import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from navlib.errors import NavlibError
from navlib.io.igtl.messages import HEADER, Message, body_size, unpack

MAX_CLIENTS = 8
MESSAGES_A_SECOND = 2_000
BURST = 10_000  # messages beyond that rate. Slowing a flood instead would pass its old frames off as new ones
STALL_SECONDS = 5.0
SEND_BUFFER_BYTES = 1 << 20  # what waits in there cannot be taken back when it grows old
FAREWELL_SECONDS = 1.0

Batch = dict[str, bytes]  # packed messages by device, in the order of sending

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Client:
    writer: asyncio.StreamWriter
    joined: float = field(default_factory=time.monotonic)
    sending: Batch = field(default_factory=dict)  # finished first, or a slow client would never get its last devices
    waiting: Batch = field(default_factory=dict)
    wanted: asyncio.Event = field(default_factory=asyncio.Event)

    def post(self, batch: Batch) -> None:
        """Queue these messages. Each replaces an unsent one of its device."""
        self.waiting = {device: packed for device, packed in self.waiting.items() if device not in batch} | batch
        self.wanted.set()

    def replace(self, batch: Batch) -> None:
        self.sending, self.waiting = {}, dict(batch)
        self.wanted.set()


class Connections:
    """`receive` is given each message and the time.monotonic() of its arrival. A new client is sent `greeting`."""

    def __init__(self, host: str, port: int, receive: Callable[[Message, float], None], greeting: Batch) -> None:
        self._receive, self._greeting = receive, greeting
        self._clients: set[_Client] = set()
        self._expiry: asyncio.TimerHandle | None = None
        self._last_fault = ""
        listener = _listen(host, port)
        self.address: tuple[str, int] = listener.getsockname()[:2]
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(listener,), name="OpenIGTLink", daemon=True)
        self._thread.start()

    def publish(self, batch: Batch, arrival: float, deadline: float, expired: Batch) -> None:
        """Answer what came at `arrival`, to the clients of that time. From `deadline` on, all get `expired` instead."""
        self._loop.call_soon_threadsafe(self._publish, batch, arrival, deadline, expired)

    def announce(self, batch: Batch) -> None:
        """Send this to every client, in place of whatever it has not been sent yet."""
        self._loop.call_soon_threadsafe(self._announce, batch)

    def close(self) -> None:
        """Give the clients a moment to take what has been announced, and free the port."""
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _publish(self, batch: Batch, arrival: float, deadline: float, expired: Batch) -> None:
        if time.monotonic() >= deadline:
            return self._announce(expired)
        if self._expiry:
            self._expiry.cancel()
        self._expiry = self._loop.call_later(deadline - time.monotonic(), self._announce, expired)
        for client in self._clients:
            if client.joined <= arrival:
                client.post(batch)

    def _announce(self, batch: Batch) -> None:
        if self._expiry:
            self._expiry.cancel()
        for client in self._clients:
            client.replace(batch)

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_server(self._attend, sock=listener, limit=1 << 20)
        await self._closing.wait()
        server.close()
        for client in self._clients:
            client.wanted.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(FAREWELL_SECONDS):
                while self._clients:
                    await asyncio.sleep(0.005)

    async def _attend(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = _Client(writer)
        try:
            if len(self._clients) >= MAX_CLIENTS:
                raise NavlibError(f"there are {MAX_CLIENTS} clients already")
            self._clients.add(client)
            client.post(self._greeting)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._read(reader))
                tasks.create_task(self._write(client))
        except* NavlibError as faults:
            self._report(str(faults.exceptions[0]))
        except* TimeoutError:
            self._report(f"it stopped reading, or stopped within a message, for {STALL_SECONDS:g} s")
        except* (OSError, EOFError, asyncio.CancelledError):
            pass  # it has left, or the server has
        finally:
            self._clients.discard(client)
            writer.transport.abort()

    async def _read(self, reader: asyncio.StreamReader) -> None:
        allowance, last = float(BURST), time.monotonic()
        while True:
            first, arrival = await reader.readexactly(1), time.monotonic()
            allowance, last = min(BURST, allowance + (arrival - last) * MESSAGES_A_SECOND) - 1, arrival
            if allowance < 0:
                raise NavlibError(f"it sent more than {MESSAGES_A_SECOND:,} messages a second")
            async with asyncio.timeout(STALL_SECONDS):
                header = first + await reader.readexactly(HEADER.size - 1)
                self._receive(unpack(header, await reader.readexactly(body_size(header))), arrival)

    async def _write(self, client: _Client) -> None:
        writer = client.writer
        writer.transport.set_write_buffer_limits(0)
        link = writer.get_extra_info("socket")
        link.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            await client.wanted.wait()
            client.wanted.clear()
            client.sending, client.waiting = client.waiting, {}
            while client.sending:
                writer.write(client.sending.pop(next(iter(client.sending))))
                async with asyncio.timeout(STALL_SECONDS):
                    await writer.drain()
            if self._closing.is_set() and not client.waiting:
                return writer.write_eof()  # closing outright could reset the connection before all is read

    def _report(self, fault: str) -> None:
        if fault != self._last_fault:  # clients come straight back to do it again
            _log.warning("Dropped a client: %s.", fault)
        self._last_fault = fault


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise NavlibError(
            f"Cannot listen on {host}, port {port}: {error}. Give a free port, and an address of this computer."
        ) from error

"""Every reach into pynetdicom's internals. pyproject.toml pins the versions that these fit."""

import logging
import select
import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import pynetdicom
from pydicom.uid import UID
from pynetdicom import _config, evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import P_DATA
from pynetdicom.presentation import PresentationContext

from gateway.network.streaming import P_DATA_TF, Sink, StoreReader, StoreRequest, pdus

MAX_PDU = 1 << 20
_POLLING_SLEEP, _IDLE_SLEEP = 0.001, 0.05
_AT_ONCE = 1 << 19
_EMPTY_LAST_FRAGMENT = b"\2"
_LONGEST_READ = 16 << 20  # some senders overshoot the PDU size that they agreed to

_config.LOG_HANDLER_LEVEL = "none"
_config.STORE_SEND_CHUNKED_DATASET = True  # a path is then sent as it is, without being parsed
_config.UNRESTRICTED_STORAGE_SERVICE = True
logging.getLogger("pynetdicom").setLevel(logging.CRITICAL)  # it logs peers' text unescaped

# A request names some 400 UIDs, each checked several times, and the next one names the same.
_checked_uid = lru_cache(maxsize=2048, typed=True)(pynetdicom.utils.set_uid)
for _module in (pynetdicom.presentation, pynetdicom.pdu_items):
    _module.set_uid = _checked_uid  # type: ignore[attr-defined]
_add_syntax = PresentationContext.add_transfer_syntax


@lru_cache(maxsize=256, typed=True)
def _checked_syntax(syntax: Any) -> list[UID]:
    _add_syntax(context := PresentationContext(), syntax)
    return context.transfer_syntax


def _add_checked_syntax(context: PresentationContext, syntax: Any) -> None:
    known = context.transfer_syntax
    known += [each for each in _checked_syntax(syntax) if each not in known]


PresentationContext.add_transfer_syntax = _add_checked_syntax  # type: ignore[assignment,method-assign]


def tune(association: Association, timeout: float) -> None:
    """For a connection that has just opened."""
    wrapper: Any = association.dul.socket
    connection: socket.socket = wrapper.socket
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(timeout)  # or a peer that stalls within a PDU holds the thread for ever

    def read(count: int) -> bytearray:
        """In place of reads of 4 KB."""
        if count > _LONGEST_READ:
            raise OSError("the PDU is too long")
        buffer, filled = bytearray(count), 0
        with memoryview(buffer) as view:
            while filled < count and (received := connection.recv_into(view[filled:])):
                filled += received
        return buffer if filled == count else buffer[:filled]

    wrapper.recv = read
    _wake_on_work(association, connection)
    if association.is_requestor:
        _leave_responses_to_the_caller(association)
        _stream_sent_files(association, connection)
        association.bind(evt.EVT_CONN_CLOSE, _mark_as_ended)


def _mark_as_ended(event: evt.Event) -> None:
    """Left to the reactor, it can come after a release, which then waits out its time-out."""
    event.assoc.is_established = False


def _leave_responses_to_the_caller(association: Any) -> None:
    """pynetdicom pauses its reactor during a request, but with a race.

    A reactor that wakes late takes the response, and the request waits out its time-out.
    """
    get = association.dimse.get_msg
    association.dimse.get_msg = lambda block=False: get(block) if block else (None, None)


def _stream_sent_files(association: Any, connection: socket.socket) -> None:
    """pynetdicom would queue the whole file, and take each PDU through its state machine.

    Told to start at the file's end, it queues one empty fragment, which the data set replaces.
    """
    send_message, send_pdu = association.dimse.send_msg, association.dul._send
    waiting: list[tuple[Path, int, int]] = []

    def send_all_but_the_file(primitive: Any, context_id: int) -> None:
        if place := getattr(primitive, "_dataset_path", None):
            path, start = place
            primitive._dataset_path = path, path.stat().st_size
            waiting.append((path, start, context_id))
        send_message(primitive, context_id)

    def send(pdu: Any) -> None:
        if not (waiting and pdu.encode()[11:] == _EMPTY_LAST_FRAGMENT):
            send_pdu(pdu)
            return
        path, start, context_id = waiting.pop()
        try:
            with path.open("rb", _AT_ONCE) as file, connection.makefile("wb", _AT_ONCE) as out:
                file.seek(start)
                out.writelines(pdus(file, context_id, association.dimse.maximum_pdu_size))
        except OSError:
            association.dul.event_queue.put("Evt17")  # the connection has closed

    association.dimse.send_msg, association.dul._send = send_all_but_the_file, send


class _Wire:
    """Reads ahead: each call into the kernel hands the GIL to another sender's thread."""

    def __init__(self, association: Any) -> None:
        self._association, self._connection = association, association.dul.socket.socket
        self._buffer = memoryview(bytearray(_AT_ONCE))
        self.unread = self._buffer[:0]

    def peek(self) -> memoryview:
        """At least one byte."""
        if not self.unread:
            self.unread = self._buffer[: self._connection.recv_into(self._buffer)]
            if not self.unread:
                raise ConnectionError("the peer hung up")
            self._association.dul._idle_timer.restart()
        return self.unread

    def fill(self, view: memoryview) -> None:
        while view:
            part = self.peek()[: len(view)]
            view[: len(part)] = part
            view, self.unread = view[len(part) :], self.unread[len(part) :]

    def send(self, pdu: bytes) -> None:
        self._connection.sendall(pdu)

    def pass_on(self, context_id: int, fragment: bytes) -> None:
        primitive = P_DATA()
        primitive.presentation_data_value_list.append((context_id, fragment))
        self._association.dimse.receive_primitive(primitive)


def stream_stores(association: Any, begin: Callable[[StoreRequest], Sink]) -> None:
    """Once the association is established, its upper layer hands each P-DATA to a StoreReader."""
    dul = association.dul
    read_any_pdu, read = dul._read_pdu_data, dul.socket.recv

    @cache
    def opened() -> tuple[_Wire, StoreReader]:
        wire = _Wire(association)

        def read_on(count: int) -> bytes:
            ahead, wire.unread = bytes(wire.unread[:count]), wire.unread[count:]
            return ahead + bytes(read(count - len(ahead)))

        dul.socket.recv = read_on
        syntaxes = {
            each.context_id: each.transfer_syntax[0] for each in association.accepted_contexts
        }
        return wire, StoreReader(wire, syntaxes, begin, association.requestor.maximum_length or 0)

    def read_pdus() -> None:
        if dul.state_machine.current_state != "Sta6":
            return read_any_pdu()  # type: ignore[no-any-return]
        (wire, reader), header = opened(), memoryview(bytearray(6))
        try:
            while wire.peek()[0] == P_DATA_TF:
                wire.fill(header)
                reader.read_pdu(*struct.unpack(">2xL", header))
                if not (reader.is_within_a_data_set or wire.unread):
                    return None
            read_any_pdu()
        except OSError:
            dul.event_queue.put("Evt17")  # the connection has closed
        finally:
            reader.abandon()

    def free_the_buffers(_: evt.Event) -> None:
        dul.socket.recv = read
        opened.cache_clear()

    dul._read_pdu_data = read_pdus
    association.bind(evt.EVT_CONN_CLOSE, free_the_buffers)


class _Poll:
    """Stands in for `select`, which fails once a process has 1,024 files open."""

    @staticmethod
    def select(sockets: list[socket.socket], _out: Any, _errors: Any, seconds: float) -> Any:
        poll = select.poll()
        for each in sockets:
            poll.register(each, select.POLLIN)
        ready = dict(poll.poll(1000 * seconds))
        return [each for each in sockets if each.fileno() in ready], [], []


pynetdicom.transport.select = _Poll  # type: ignore[attr-defined,assignment]


class _Clock:
    """Stands in for `time` in the two reactors, so that their polling sleeps can end early."""

    @staticmethod
    def sleep(seconds: float) -> None:
        nap = getattr(threading.current_thread(), "nap", time.sleep)
        (nap if seconds == _POLLING_SLEEP else time.sleep)(seconds)


for _reactor in (pynetdicom.association, pynetdicom.dul):
    _reactor.time = _Clock  # type: ignore[attr-defined]


def _wake_on_work(association: Any, connection: socket.socket) -> None:
    """The association wakes for a whole message; the upper layer for bytes in, or bytes to send."""
    message_ready = threading.Event()
    button, bell = socket.socketpair()

    def stretched(seconds: float) -> float:
        """While it only waits to be sent something, polling would just compete for the GIL."""
        return _IDLE_SLEEP if association.is_acceptor and association.is_established else seconds

    def await_message(seconds: float) -> None:
        message_ready.wait(stretched(seconds))
        message_ready.clear()

    def ring() -> None:
        with suppress(OSError):
            button.send(b".", socket.MSG_DONTWAIT)

    def await_bytes(seconds: float) -> None:
        if isinstance(connection, ssl.SSLSocket) and connection.pending():
            return
        try:
            if bell in _Poll.select([connection, bell], [], [], stretched(seconds))[0]:
                bell.recv(4096)
        except (OSError, ValueError):  # the connection has closed
            time.sleep(seconds)

    _after_put(association.dimse.msg_queue, message_ready.set)
    _after_put(association.dul.to_user_queue, message_ready.set)
    _after_put(association.dul.to_provider_queue, ring)
    association.nap, association.dul.nap = await_message, await_bytes
    association.bind(evt.EVT_CONN_CLOSE, lambda _: button.close())
    association.bind(evt.EVT_CONN_CLOSE, lambda _: bell.close())


def _after_put(queue: Any, wake: Callable[[], None]) -> None:
    put = queue.put

    def put_and_wake(item: object) -> None:
        put(item)
        wake()

    queue.put = put_and_wake


def stop_waiting_for_request(association: Association) -> None:
    """A peer that hangs up without a word, as a health check does, would keep its slot."""
    if association.requestor.primitive is None:
        association.dul.to_user_queue.put(None)  # type: ignore[arg-type]


def bytes_in_flight(association: Association) -> int:
    """Of the message that is being received."""
    if (message := association.dimse.message) is None:
        return 0
    return sum(part.tell() for part in (message.data_set, message.encoded_command_set) if part)


def hang_up(association: Association) -> None:
    """Safe from any thread, which `abort` is not."""
    wrapper: Any = association.dul.socket
    with suppress(OSError, AttributeError):  # it has closed already
        socket.socket.shutdown(wrapper.socket, socket.SHUT_RDWR)

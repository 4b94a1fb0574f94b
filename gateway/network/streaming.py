"""C-STORE requests, passed straight between the connection and a file.

pynetdicom negotiates, releases and serves every other message. It would also copy each data set
several times and pass it between two threads, which takes longer than storing it.
"""

import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import BinaryIO, Protocol

P_DATA_TF = 4

_IS_COMMAND, _IS_LAST = 1, 2
_SOP_CLASS, _COMMAND_FIELD, _MESSAGE_ID, _RESPONDING_TO = 0x0002, 0x0100, 0x0110, 0x0120
_DATA_SET_TYPE, _STATUS, _ERROR_COMMENT, _SOP_INSTANCE = 0x0800, 0x0900, 0x0902, 0x1000
_STORE_REQUEST, _STORE_RESPONSE, _NO_DATA_SET = b"\x01\x00", b"\x01\x80", b"\x01\x01"
_BUFFER = 1 << 20
"""Also the most that a command, or any message but a C-STORE, may hold."""


@dataclass(frozen=True, kw_only=True)
class StoreRequest:
    sop_class_uid: bytes
    sop_instance_uid: bytes
    transfer_syntax: str


class Sink(Protocol):
    def write(self, chunk: memoryview) -> None:
        """An OSError ends the connection."""

    def finish(self) -> tuple[int, str]:
        """The status and error comment to answer with."""

    def abandon(self) -> None: ...


class Wire(Protocol):
    def fill(self, view: memoryview) -> None: ...

    def send(self, pdu: bytes) -> None: ...

    def pass_on(self, context_id: int, fragment: bytes) -> None:
        """To pynetdicom, with its control header."""


class StoreReader:
    def __init__(
        self,
        wire: Wire,
        syntaxes: Mapping[int, str],
        begin: Callable[[StoreRequest], Sink],
        longest_pdu: int,
    ) -> None:
        """`syntaxes` are by accepted context. `longest_pdu` is the peer's limit, or 0."""
        self._wire, self._syntaxes, self._begin = wire, syntaxes, begin
        self._longest_pdu = longest_pdu
        self._buffer, self._filled = memoryview(bytearray(_BUFFER)), 0
        self._request: dict[int, bytes] = {}
        self._sink: Sink | None = None

    @property
    def is_within_a_data_set(self) -> bool:
        return self._sink is not None

    def abandon(self) -> None:
        sink, self._sink = self._sink, None
        if sink:
            sink.abandon()

    def read_pdu(self, length: int) -> None:
        """The body of a P-DATA-TF. Raises OSError if the peer breaks the protocol."""
        header = bytearray(6)
        while length:
            self._wire.fill(memoryview(header))
            size, context_id, control = struct.unpack(">LBB", header)
            if not 2 <= size <= length - 4 or (self._sink and control & _IS_COMMAND):
                raise OSError("a malformed or misplaced fragment")
            length -= size + 4
            self._read_fragment(size - 2)
            if control & _IS_LAST:
                self._end_of_part(context_id, control)

    def _read_fragment(self, size: int) -> None:
        while size:
            if self._filled == _BUFFER:
                if not self._sink:
                    raise OSError("the message is too long")
                self._sink.write(self._buffer)
                self._filled = 0
            step = min(size, _BUFFER - self._filled)
            self._wire.fill(self._buffer[self._filled : self._filled + step])
            self._filled, size = self._filled + step, size - step

    def _end_of_part(self, context_id: int, control: int) -> None:
        content, self._filled = self._buffer[: self._filled], 0
        if self._sink:
            self._sink.write(content)
            sink, self._sink = self._sink, None
            self._respond(context_id, *sink.finish())
            return
        self._request = dict(_elements(bytes(content))) if control & _IS_COMMAND else {}
        if _is_store_request(self._request) and context_id in self._syntaxes:
            request = StoreRequest(
                sop_class_uid=self._request[_SOP_CLASS],
                sop_instance_uid=self._request[_SOP_INSTANCE],
                transfer_syntax=self._syntaxes[context_id],
            )
            self._sink = self._begin(request)
        else:
            self._wire.pass_on(context_id, bytes([control]) + content)

    def _respond(self, context_id: int, status: int, comment: str) -> None:
        text = comment.encode("ascii", "replace")[:64]
        elements = {
            _SOP_CLASS: self._request[_SOP_CLASS],
            _COMMAND_FIELD: _STORE_RESPONSE,
            _RESPONDING_TO: self._request[_MESSAGE_ID],
            _DATA_SET_TYPE: _NO_DATA_SET,
            _STATUS: struct.pack("<H", status),
            _ERROR_COMMENT: text + b" " * (len(text) % 2),
            _SOP_INSTANCE: self._request[_SOP_INSTANCE],
        }
        body = b"".join(struct.pack("<HHL", 0, tag, len(v)) + v for tag, v in elements.items() if v)
        command = BytesIO(struct.pack("<HHLL", 0, 0, 4, len(body)) + body)
        for pdu in pdus(command, context_id, self._longest_pdu, _IS_COMMAND):
            self._wire.send(pdu)


def pdus(content: BinaryIO, context_id: int, longest_pdu: int, kind: int = 0) -> Iterator[bytes]:
    """The rest of `content`, as a data set or a command. A `longest_pdu` of 0 is no limit."""
    size = min(max(longest_pdu - 6, 2) & ~1, _BUFFER) if longest_pdu else _BUFFER
    following, control = content.read(size), kind
    while not control & _IS_LAST:
        part, following = following, content.read(size)
        control = kind if following else kind | _IS_LAST
        lengths = len(part) + 6, len(part) + 2
        yield struct.pack(">BxLLBB", P_DATA_TF, *lengths, context_id, control) + part


def _elements(command: bytes) -> Iterator[tuple[int, bytes]]:
    """A command set is group 0, in Implicit VR Little Endian."""
    start = 0
    while start + 8 <= len(command):
        _, element, length = struct.unpack_from("<HHL", command, start)
        yield element, command[start + 8 : start + 8 + length]
        start += 8 + length


def _is_store_request(command: Mapping[int, bytes]) -> bool:
    return (
        command.get(_COMMAND_FIELD) == _STORE_REQUEST
        and command.get(_DATA_SET_TYPE, _NO_DATA_SET) != _NO_DATA_SET
        and all(
            0 < len(command.get(tag, b"")) <= 128
            for tag in (_SOP_CLASS, _SOP_INSTANCE, _MESSAGE_ID)
        )
    )

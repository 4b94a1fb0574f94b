"""C-STORE requests in and out, against pynetdicom's own encoder and decoder."""

import threading
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.uid import ExplicitVRLittleEndian
from pynetdicom import build_context, evt
from pynetdicom.dimse_messages import C_ECHO_RQ, C_STORE_RQ, DIMSEMessage
from pynetdicom.dimse_primitives import C_ECHO, C_STORE
from pynetdicom.dsutils import encode
from pynetdicom.pdu import A_RELEASE_RQ, P_DATA_TF

from gateway.config.peers import DicomPeer
from gateway.delivery import dimse
from gateway.delivery.retry import Verdict
from gateway.network.endpoint import LOOPBACK
from gateway.network.streaming import StoreReader, pdus
from gateway.network.tuning import hang_up
from tests.support.images import chest_pixels, radiograph, save
from tests.support.peers import eventually


class Peer:
    """Both the wire and the sink."""

    def __init__(self, longest_pdu=0):
        self.sent, self.passed_on, self.stored, self.ending = [], [], b"", None
        self.reader = StoreReader(self, {1: "1.2.840.10008.1.2"}, self.begin, longest_pdu)

    def feed(self, body):
        self.incoming = BytesIO(body)
        self.reader.read_pdu(len(body))

    def fill(self, view):
        if self.incoming.readinto(view) < len(view):
            raise ConnectionError

    def send(self, pdu):
        self.sent.append(pdu)

    def pass_on(self, context_id, fragment):
        self.passed_on.append(fragment)

    def begin(self, request):
        self.request = request
        return self

    def write(self, chunk):
        self.stored += chunk

    def finish(self):
        return 0xA700, "no room"


def bodies(primitive, message, longest_pdu):
    message.primitive_to_message(primitive)
    return [P_DATA_TF(each).encode()[6:] for each in message.encode_msg(1, longest_pdu)]


def store_request(data_set, longest_pdu):
    request = C_STORE()
    request.MessageID, request.Priority, request.DataSet = 7, 2, BytesIO(data_set)
    request.AffectedSOPClassUID, request.AffectedSOPInstanceUID = "1.2.3", "1.2.34"
    return bodies(request, C_STORE_RQ(), longest_pdu)


@given(st.integers(1, 3000), st.integers(16, 400), st.integers(1, 5))
def test_any_fragmentation_stores_the_same_bytes_and_gets_one_answer(length, longest_pdu, per_pdu):
    data_set, peer = bytes(n % 251 for n in range(length)), Peer(longest_pdu)
    fragments = store_request(data_set, longest_pdu)
    for start in range(0, len(fragments), per_pdu):
        peer.feed(b"".join(fragments[start : start + per_pdu]))
    assert (peer.stored, peer.request.sop_instance_uid, peer.passed_on) == (data_set, b"1.2.34", [])

    answer, ends = DIMSEMessage(), []
    for encoded in peer.sent:
        assert len(encoded) - 6 <= longest_pdu
        (pdu := P_DATA_TF()).decode(encoded)
        ends.append(answer.decode_msg(pdu.to_primitive()))
    response = answer.message_to_primitive()
    assert (response.Status, response.MessageIDBeingRespondedTo, response.ErrorComment) == (
        0xA700,
        7,
        "no room",
    )
    assert ends.index(True) == len(ends) - 1


@given(st.integers(0, 1500), st.just(0) | st.integers(8, 400))
def test_a_data_set_is_sent_in_even_fragments_that_the_peer_has_room_for(pairs, longest_pdu):
    data_set, fragments = bytes(n % 251 for n in range(2 * pairs)), []
    for encoded in pdus(BytesIO(data_set), 3, longest_pdu):
        assert len(encoded) % 2 == 0
        assert len(encoded) - 6 <= longest_pdu or not longest_pdu
        (pdu := P_DATA_TF()).decode(encoded)
        fragments += pdu.to_primitive().presentation_data_value_list
    assert b"".join(value[1:] for _, value in fragments) == data_set
    marks = [(context_id, value[0]) for context_id, value in fragments]
    assert marks == [(3, 0)] * (len(marks) - 1) + [(3, 2)]


@pytest.mark.parametrize("longest_pdu", [0, 4096, 16383])
def test_files_arrive_as_they_are_whatever_pdu_the_pacs_takes(longest_pdu, pacs, tmp_path):
    pacs.server.ae.maximum_pdu_size = longest_pdu
    sources = [radiograph(chest_pixels(width)) for width in (128, 1200)]
    paths = [save(each, tmp_path) for each in sources]
    peer = DicomPeer(ae_title="PACS", host=LOOPBACK, port=pacs.port)
    assert [answer.verdict for _, answer in dimse.send("AI", peer, paths)] == [Verdict.STORED] * 2
    assert [each.sent_bytes for each in pacs.stored] == [encode(s, False, True) for s in sources]


@pytest.mark.parametrize("trouble", ["hangs up", "stalls"])
def test_a_file_that_the_pacs_stops_taking_is_tried_later(trouble, pacs, tmp_path):
    over = threading.Event()

    def stop_taking(event):
        if isinstance(event.pdu, P_DATA_TF):
            hang_up(event.assoc) if trouble == "hangs up" else over.wait(60)

    pacs.server.bind(evt.EVT_PDU_RECV, stop_taking)
    path = save(radiograph(chest_pixels(4000)), tmp_path)  # more than the sockets hold
    peer = DicomPeer(ae_title="PACS", host=LOOPBACK, port=pacs.port, timeout_seconds=1)
    verdicts = [answer.verdict for _, answer in dimse.send("AI", peer, [path])]
    over.set()
    assert (verdicts, pacs.attempts) == ([Verdict.LATER], [])


def test_any_other_message_is_left_to_pynetdicom():
    (echo := C_ECHO()).MessageID = 1
    echo.AffectedSOPClassUID = "1.2.840.10008.1.1"
    (body,), peer = bodies(echo, C_ECHO_RQ(), 0), Peer()
    peer.feed(body)
    assert (peer.passed_on, peer.sent) == ([body[5:]], [])


@pytest.mark.parametrize(
    "body",
    [
        b"\0\0\0\1\1\3",
        b"\0\0\0\x09\1\3short",
        (1 << 21).to_bytes(4) + b"\1\1" + bytes((1 << 21) - 2),
    ],
    ids=["no room for its header", "longer than its PDU", "an endless command"],
)
def test_a_malformed_fragment_ends_the_connection(body):
    with pytest.raises(OSError, match=r"fragment|too long"):
        Peer().feed(body)


def test_objects_and_a_release_that_come_in_one_piece_are_all_served(running):
    node, _ = running
    sources = [radiograph(chest_pixels(128)) for _ in range(3)]
    parts = [body for each in sources for body in store_request(encode(each, False, True), 9000)]
    pdus = [b"\4\0" + len(body).to_bytes(4) + body for body in parts]
    association = node.connect([build_context(sources[0].SOPClassUID, ExplicitVRLittleEndian)])
    association.dul.socket.send(b"".join(pdus) + A_RELEASE_RQ().encode())
    eventually(lambda: not association.is_alive())  # it is surprised by the release's answer
    assert association.dimse.msg_queue.qsize() >= len(sources)
    for each in sources:
        assert node.settled(each)


def test_an_abort_in_mid_object_leaves_no_file(running):
    node, _ = running
    source, before = radiograph(), set(node.data.glob("spool/*/*"))
    with node.association(source) as association:
        for body in store_request(bytes(5000), 1000)[:-1]:
            association.dul.socket.send(b"\4\0" + len(body).to_bytes(4) + body)
        eventually(lambda: set(node.data.glob("spool/*/*")) > before)
        association.abort()
    eventually(lambda: set(node.data.glob("spool/*/*")) == before)
    assert node.send(source) == [0]

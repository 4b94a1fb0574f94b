"""Destinations that are dead, slow, choosy or refusing."""

import resource
import socket
import threading
from contextlib import ExitStack

from pydicom import uid
from pynetdicom import build_context, evt

from gateway.config.peers import DicomPeer
from gateway.network.client import associate
from gateway.network.endpoint import LOOPBACK, VERIFICATION, free_port
from gateway.network.tuning import hang_up
from tests.support.images import radiograph, same_study
from tests.support.peers import Pacs, eventually


def test_an_outage_and_a_restart_lose_nothing_and_retries_send_the_same_bytes(node, pacs):
    pacs.stop()
    node.start().send(source := radiograph())
    eventually(
        lambda: "cannot connect" in str(node.json("status")["destinations"]["pacs"]["problem"])
    )
    assert "FAIL  destination pacs" in node.run("check", expect=1).out
    node.kill()
    pacs.answer = lambda _: 0xA700 if len(pacs.attempts) <= 4 else 0xB000
    pacs.start()
    history = node.start().settled(source)
    assert [each.state for each in history.deliveries] == ["delivered"] * 2
    assert len(pacs.attempts) == 6
    assert len({each.sent_bytes for each in pacs.attempts}) == 2


def test_a_dead_silent_or_slow_destination_delays_no_other(node, pacs):
    slow, released = Pacs().start(), threading.Event()
    slow.answer = lambda _: released.wait(60) and 0
    with socket.create_server((LOOPBACK, 0)) as silent:
        others = {"dead": free_port(), "silent": silent.getsockname()[1], "slow": slow.port}
        destinations = {name: pacs.settings | {"port": port} for name, port in others.items()}
        node.configure(destinations=destinations | {"pacs": pacs.settings})
        node.start().send(*(sources := [radiograph(), radiograph()]))
        for source in sources:
            pacs.await_objects(source, 2)
        assert [node.json("status")["destinations"][name]["pending"] for name in others] == [
            4,
            4,
            4,
        ]
        assert node.stop() == 0
    released.set()
    slow.stop()


def test_a_refused_sr_is_kept_until_it_is_resent_or_discarded(node, pacs):
    pacs.answer = lambda dataset: 0xC000 if dataset.Modality == "SR" else 0
    first, second = radiograph(), radiograph()
    node.start().send(first, second)
    for source in (first, second):
        assert [each.state for each in node.settled(source).deliveries] == ["delivered", "rejected"]
    status = node.json("status")
    assert (status["destinations"]["pacs"]["rejected"], status["alerts"][0]["kind"]) == (
        2,
        "rejected",
    )
    assert len(node.json("studies", "--undelivered")) == 2

    pacs.answer = lambda _: 0
    node.run("resend", first.StudyInstanceUID)
    assert {each.state for each in node.settled(first).deliveries} == {"delivered"}
    assert len({each.sent_bytes for each in pacs.of(first)}) == 2
    node.run("discard", second.StudyInstanceUID, "--reason", "not wanted")
    assert "not wanted" in node.history(second).timeline[-1].detail
    assert node.json("studies", "--undelivered") == []
    node.run("retry", second.StudyInstanceUID)
    assert node.settled(second).study.revision == 1


def test_routes_choose_destinations_and_originals_go_once(node, pacs):
    archive = Pacs().start()
    everything_else = {"pipeline": "none", "modalities": [], "body_parts": [], "min_age": 0}
    node.configure(
        destinations={
            "pacs": pacs.settings | {"send": ["sr"]},
            "archive": archive.settings | {"send": ["original"]},
        },
        routes=[
            {"name": "chest", "quiet_seconds": 0},
            {"name": "rest", "quiet_seconds": 0, "destinations": ["archive"], **everything_else},
        ],
    )
    chest, knee = radiograph(), radiograph(BodyPartExamined="KNEE")
    chest.compress(uid.JPEGLSLossless)
    node.start().send(chest, knee)
    node.settled(chest)
    node.send(lateral := same_study(chest, ViewPosition="LL"))
    node.settled(chest)
    node.settled(knee)
    assert [each.Modality for each in pacs.stored] == ["SR"]
    assert [each.PixelData for each in archive.of(chest)] == [chest.PixelData, lateral.PixelData]
    assert [each.SOPInstanceUID for each in archive.of(knee)] == [knee.SOPInstanceUID]
    archive.stop()


def test_sighup_reloads_without_dropping_a_transfer_and_survives_a_bad_file(node, pacs):
    node.configure()
    source = radiograph()
    with node.start().association(source) as association:
        node.config.write_text("listener = 1")
        node.reload(expect="Keeping the old configuration")
        callers = [{"ae_title": "ROOM_1", "address": LOOPBACK}]
        node.configure(
            listener={"callers": callers}, destinations={"new": pacs.settings}, workers=2
        )
        node.reload(expect="Changes to workers need a restart")
        eventually(lambda: not node.admits("MODALITY"))
        assert association.send_c_store(source).Status == 0
    assert node.admits("ROOM_1")
    assert [each.destination for each in node.settled(source).deliveries] == ["new"] * 2


def test_a_reactor_that_wakes_late_cannot_take_a_sender_s_response(pacs):
    peer = DicomPeer(ae_title="PACS", host=LOOPBACK, port=pacs.port, timeout_seconds=3)
    with associate("AI_GATEWAY", peer, [build_context(VERIFICATION)]) as association:
        send = association.dimse.send_msg

        def send_and_lose_the_race(*message):
            send(*message)
            eventually(association.dimse.msg_queue.qsize)
            association.dimse.get_msg(block=False)  # as the reactor does

        association.dimse.send_msg = send_and_lose_the_race
        assert association.send_c_echo().get("Status") == 0


def test_a_peer_that_hung_up_is_not_asked_to_release(pacs):
    pacs.server.bind(evt.EVT_DIMSE_RECV, lambda event: hang_up(event.assoc))
    peer = DicomPeer(ae_title="PACS", host=LOOPBACK, port=pacs.port)
    with associate("AI_GATEWAY", peer, [build_context(VERIFICATION)]) as association:
        association._reactor_checkpoint.set = lambda: None  # the reactor stays paused
        assert "Status" not in association.send_c_echo()
        eventually(lambda: not association.is_established, 10)
        del association._reactor_checkpoint.set
        association._reactor_checkpoint.set()


def test_associations_work_in_a_process_with_over_1024_open_files(pacs):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 4096), limits[1]))
    peer = DicomPeer(ae_title="PACS", host=LOOPBACK, port=pacs.port)
    with ExitStack() as held:
        for _ in range(1024):
            held.enter_context(socket.socket())
        with associate("AI_GATEWAY", peer, [build_context(VERIFICATION)]) as association:
            assert association.send_c_echo().get("Status") == 0

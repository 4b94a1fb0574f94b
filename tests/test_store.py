import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import delete, text, update
from sqlalchemy.exc import IntegrityError

from gateway.config import Config, Retention
from gateway.delivery.dimse import answer_for
from gateway.delivery.retry import decide
from gateway.errors import GatewayError
from gateway.imaging.header import Header
from gateway.results import Outcome, Result, Triage
from gateway.store import (
    arrivals,
    catalog,
    leases,
    locks,
    outbox,
    queue,
    retention,
    steering,
    tables,
    tasks,
)
from gateway.store.contents import read_contents
from gateway.store.database import Store
from gateway.store.outbox import Decision, Parcel
from gateway.store.tables import DeliveryState

AT_ONCE = Retention(days=1e-12)


def arrive(store, study, image="1", feed=None, *, quiet=0, **header):
    (draft := store.spool.draft()).write(f"meta<{study}.{image}>".encode())
    arrival = arrivals.Arrival(
        header=Header(study_uid=study, sop_instance_uid=f"{study}.{image}", **header),
        draft=draft,
        data_set_at=4,
        feed=feed,
        quiet_seconds=quiet,
        max_objects=50,
    )
    arrivals.Reception(store).receive(arrival)


def due(store, destination="pacs", limit=99):
    return outbox.claim(store, "sender", destination, limit)


def conclude(store, claim, triage=None):
    number = read_contents(store, claim.study_id).revision + 1
    report = Parcel(
        kind="sr", sop_instance_uid=f"{claim.study_uid}.r{number}", file=store.spool.write(b"sr")
    )
    result = Result(outcome=Outcome.NO_FINDINGS, triage=triage)
    revision = queue.Revision(number=number, fingerprint="", result=result, reports=[report])
    return queue.conclude(store, claim, revision, {"pacs": ["sr"]})


def finish(store, study, state=DeliveryState.DELIVERED):
    arrive(store, study)
    conclude(store, queue.claim(store, "worker"))
    (delivery,) = (each for each in due(store) if each.study_uid == study)
    outbox.settle(store, delivery, Decision(state=state))


def stored(store):
    return {study.uid for study in catalog.find(store, catalog.Selection())}


def test_the_migrations_make_the_tables_that_the_code_expects(store):
    with store.read() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == tables.SCHEMA_REVISION
        assert compare_metadata(context, tables.metadata) == []


def test_only_a_claim_may_skip_the_sync(store):
    setting = text("SHOW synchronous_commit" if store.is_shared else "PRAGMA synchronous")
    for durable in (True, False, True):
        with store.write(durable=durable) as connection:
            assert (connection.scalar(setting) in (2, "on")) == durable


def test_a_newer_database_is_left_alone(new_config):
    store = Store.create(config := new_config())
    with store.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(GatewayError, match="newer gateway"):
        Store.create(config)


def test_the_file_and_its_folder_are_synced_before_the_row_exists(store, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, stored(store))))
    arrive(store, "1")
    (file,) = store.spool.folder.glob("*/*")
    assert synced[-2:] == [(file.stat().st_ino, set()), (file.parent.stat().st_ino, set())]


def test_a_report_and_its_folder_are_synced_before_it_has_a_name(store, monkeypatch):
    synced, content = [], os.urandom(5 << 19)
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(os.fstat(fd).st_ino))
    file = store.spool.path(store.spool.write(content))
    assert synced[-2:] == [file.stat().st_ino, file.parent.stat().st_ino]
    assert file.read_bytes() == content


@pytest.mark.parametrize("change", [delete(tables.events), update(tables.events).values(detail="")])
def test_the_audit_trail_is_append_only(change, store):
    arrive(store, "1")
    with pytest.raises(IntegrityError, match="append-only"), store.write() as connection:
        connection.execute(change)


def test_a_study_waits_for_its_quiet_time_and_its_association(store):
    arrive(store, "quiet", quiet=60)
    arrive(store, "fed", feed=(feed := arrivals.Feed("a", "listener")))
    assert queue.claim(store, "worker") is None
    assert 55 < queue.seconds_until_next(store) <= 60
    arrive(store, "next", feed=feed)  # the association has moved on
    assert queue.claim(store, "worker").study_uid == "fed"


def test_an_expired_lease_is_taken_up_and_its_holder_cannot_commit(store, monkeypatch):
    arrive(store, "1")
    slow = queue.claim(store, "slow")
    leases.renew(store, "one", {"slow": "worker-1"})
    leases.renew(store, "other", {"quick": "worker-1"})
    assert queue.claim(store, "quick") is None
    later = time.time() + leases.LEASE_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    leases.renew(store, "other", {"quick": "worker-1"})
    quick = queue.claim(store, "quick")
    assert (quick.attempt, conclude(store, slow), conclude(store, quick)) == (2, False, True)


def test_a_stat_study_passes_the_backlog_once_it_is_ready(store):
    arrive(store, "old")
    arrive(store, "not yet", is_stat=True, quiet=60)
    arrive(store, "stat", is_stat=True)
    assert [queue.claim(store, worker).study_uid for worker in "xy"] == ["stat", "old"]


def test_claims_side_by_side_never_take_the_same_study_or_delivery(new_config):
    store = Store.create(config := new_config())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: arrive(Store(config), str(n // 2), str(n)), range(40)))

        def work(name):
            own, taken = Store(config), []
            while claim := queue.claim(own, name):
                assert conclude(own, claim)
                taken += [each.study_uid for each in outbox.claim(own, name, "pacs", 9)]
            return taken

        taken = [uid for each in pool.map(work, "abcd") for uid in each]
    assert sorted(taken) == sorted(stored(store)) == sorted(map(str, range(20)))


def test_arrivals_side_by_side_stop_exactly_at_the_limit(store):
    def attempt(number):
        try:
            return arrive(store, "1", str(number)) or "kept"
        except arrivals.StudyFull:
            return "refused"

    with ThreadPoolExecutor(8) as senders:
        assert sorted(senders.map(attempt, range(60))) == ["kept"] * 50 + ["refused"] * 10
    assert (
        len(list(store.spool.folder.glob("*/*"))) == catalog.history(store, "1").study.objects == 50
    )


def test_what_a_dead_node_held_goes_back_to_every_queue(store):
    finish(store, "sent", DeliveryState.PENDING)
    arrive(store, "fed", feed=arrivals.Feed("a", "dead"))
    with store.write() as connection:
        tasks.add(connection, "pulled", "archive", "a test")
    assert outbox.claim(store, "dead", "pacs", 9)
    stale = tasks.claim(store, "dead", ["archive"])
    assert not (due(store) or tasks.claim(store, "x", ["archive"]) or queue.claim(store, "x"))
    leases.renew(store, "living", {})
    assert due(store)
    assert queue.claim(store, "x").study_uid == "fed"
    assert tasks.claim(store, "x", ["archive"]).attempt == 2
    tasks.finish(store, stale, None)
    assert tasks.standing(store, "pulled")[0] == "waiting"


def test_a_study_is_not_ready_while_it_is_being_pulled(store):
    with store.write() as connection:
        tasks.add(connection, "1", "archive", "a test")
    task = tasks.claim(store, "x", ["archive"])
    arrive(store, "1", quiet=60)
    tasks.postpone(store, task, 0, "the source hung up")
    assert queue.seconds_until_next(store) is None
    tasks.finish(store, tasks.claim(store, "x", ["archive"]), None)
    assert queue.claim(store, "x").study_uid == "1"


def test_a_back_fill_yields_to_live_studies(store):
    with store.write() as connection:
        tasks.add(connection, "old", "archive", "a test")
    task = tasks.claim(store, "x", ["archive"])
    arrive(store, "old", is_stat=True)
    tasks.finish(store, task, None)
    arrive(store, "live")
    assert [queue.claim(store, worker).study_uid for worker in "xy"] == ["live", "old"]


def test_a_node_with_a_spool_of_its_own_cannot_join_a_shared_queue(postgres, tmp_path):
    url = postgres.new_database()
    Store.create(Config(data_dir=tmp_path / "a", database_url=url))
    with pytest.raises(GatewayError, match="Set spool_dir"):
        Store.create(Config(data_dir=tmp_path / "b", database_url=url))


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("mull", {"1"}),
        ("ANNA mü", {"1"}),
        ("anna", {"1", "2"}),
        ("a-7", {"2"}),
        ("2", {"2"}),
        ("%", set()),
        ("^", set()),
    ],
)
@pytest.mark.parametrize("limits", [(99, 99), (0, 99), (0, 0)])
def test_a_search_matches_the_starts_of_words(words, found, limits, store, monkeypatch):
    for name, limit in zip(("_FEW", "_MOST"), limits, strict=True):
        monkeypatch.setattr(f"gateway.store.words.{name}", limit)
    arrive(store, "1", patient_name="Wrong^Name")
    arrive(store, "1", "2", patient_name="Müller^Anna")
    arrive(store, "2", patient_name="Lee^Anna", accession="A-77")
    assert {each.uid for each in catalog.find(store, catalog.Selection(search=words))} == found


def test_a_store_of_schema_0001_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "gateway.sqlite")) as old:
        old.executescript((Path(__file__).parent / "stores" / "0001.sql").read_text())
    store = Store.create(Config(data_dir=tmp_path))
    (study,) = catalog.find(store, catalog.Selection(search="secretname"))
    history = catalog.history(store, study.uid)
    assert (history.results[0].pack, history.results[0].findings[0].sign) == (
        "chest_xray 1.0",
        "focus",
    )
    assert [each.kind for each in history.timeline] == ["received", "analysed"]
    assert [each.kind for each in due(store)] == ["sc", "sr"]
    assert read_contents(store, study.id).sources[0].header.modality == "CR"
    with store.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_urgent_results_go_first(store):
    for study, triage in (("1", None), ("2", "urgent")):
        arrive(store, study)
        conclude(store, queue.claim(store, "worker"), triage and Triage(triage))
    assert [each.study_uid for each in due(store)] == ["2", "1"]


def test_retention_keeps_what_is_unscored_undelivered_or_pinned(store):
    for study, state in {
        "gone": "delivered",
        "pinned": "delivered",
        "owed": "pending",
        "refused": "rejected",
    }.items():
        finish(store, study, DeliveryState(state))
    steering.pin(store, ["pinned"], True)
    arrive(store, "unscored")
    assert retention.apply_retention(store, Retention()) == 0
    assert retention.apply_retention(store, AT_ONCE) == 1
    assert retention.apply_retention(store, Retention(max_gb=1e-12)) == 0
    assert stored(store) == {"pinned", "owed", "refused", "unscored"}
    assert len(list(store.spool.folder.glob("*/*"))) == 7
    assert list(catalog.trail(store, "gone"))[-1].kind == "deleted"


def test_retention_by_size_removes_the_oldest_and_waits_for_a_backup(store):
    for study in "123":
        finish(store, study)
    with locks.deletions_held(store, wait=True):
        assert store.is_shared or retention.apply_retention(store, AT_ONCE) == 0
    retention.apply_retention(store, Retention(max_gb=25e-9))
    assert stored(store) == {"2", "3"}


def test_only_old_files_without_a_row_are_strays(store, monkeypatch):
    arrive(store, "1")
    stray = store.spool.path(store.spool.write(b"left by a crash"))
    assert retention.remove_strays(store, Retention()) == 0
    later = time.time() + 33 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    assert retention.remove_strays(store, Retention()) == 1
    assert not stray.exists()
    assert len(list(stray.parent.iterdir())) == 1


@pytest.mark.parametrize(
    ("status", "attempt", "state"),
    [
        (0, 1, "delivered"),
        (0xB000, 1, "delivered"),
        (0xB007, 1, "delivered"),
        (0x0111, 1, "delivered"),
        (0xA700, 10**6, "pending"),
        (0x0110, 99, "pending"),
        (0xC000, 1, "pending"),
        (0xC000, 3, "rejected"),
        (0xA900, 3, "rejected"),
        (0x0122, 3, "rejected"),
    ],
)
def test_the_retry_policy(status, attempt, state):
    decision = decide(answer_for(status), attempt, cap=60)
    assert decision.state == state
    assert decision.delay_seconds == (min(2 ** (attempt - 1), 60) if state == "pending" else 0)


STUDIES, WORKERS = st.sampled_from("123"), st.sampled_from("xy")


class Queue(RuleBasedStateMachine):
    """Arrivals, workers, deaths, senders and retention, in any order."""

    def __init__(self, config):
        super().__init__()
        self.store = Store.create(config)
        self.associations = {name: arrivals.Feed(name, "listener") for name in "pq"}
        self.images, self.covered, self.claims, self.feeds = {}, {}, {}, {}

    def teardown(self):
        leases.renew(self.store, "node", {})
        self.feeds.clear()
        for _ in range(3):
            self.claims.clear()
            self.claim("x")
            if self.claims:
                self.commit("x")
        assert self.covered == self.images
        self.store.engine.dispose()

    @rule(
        study=STUDIES,
        image=st.sampled_from("ab"),
        association=st.sampled_from("pq"),
        release=st.booleans(),
    )
    def receive(self, study, image, association, release):
        arrive(self.store, study, image, self.associations[association])
        if image not in self.images.setdefault(study, set()):
            self.feeds[association] = study
        self.images[study].add(image)
        if release:
            arrivals.end_feed(self.store, self.associations[association])
            self.feeds.pop(association, None)

    @rule(worker=WORKERS)
    def claim(self, worker):
        if worker not in self.claims and (claim := queue.claim(self.store, worker)):
            assert claim.study_uid not in self.feeds.values()
            self.claims[worker] = claim, set(self.images[claim.study_uid])

    @precondition(lambda self: self.claims)
    @rule(worker=WORKERS)
    def commit(self, worker):
        if worker in self.claims:
            claim, seen = self.claims.pop(worker)
            if conclude(self.store, claim):
                assert seen == self.images[claim.study_uid] != self.covered.get(claim.study_uid)
                self.covered[claim.study_uid] = seen

    @rule(worker=WORKERS, really_dead=st.booleans())
    def lose(self, worker, really_dead):
        leases.renew(self.store, "node", dict.fromkeys({"x", "y", "listener"} - {worker}, ""))
        if really_dead:
            self.claims.pop(worker, None)

    @rule(state=st.sampled_from(["delivered", "delivered", "pending", "rejected"]))
    def send(self, state):
        for delivery in due(self.store, limit=1):
            outbox.settle(self.store, delivery, Decision(state=DeliveryState(state)))

    @rule()
    def sweep(self):
        before = {uid: catalog.history(self.store, uid) for uid in self.images}
        retention.apply_retention(self.store, AT_ONCE)
        for uid in before.keys() - stored(self.store):
            assert self.covered.pop(uid) == self.images.pop(uid)
            assert {each.state for each in before[uid].deliveries} == {"delivered"}
            self.feeds = {key: study for key, study in self.feeds.items() if study != uid}

    @invariant()
    def every_image_has_its_file_and_every_result_its_delivery(self):
        assert stored(self.store) == self.images.keys()
        for uid, images in self.images.items():
            history = catalog.history(self.store, uid)
            assert len(history.results) == len(history.deliveries) == history.study.revision
            assert (history.study.state == "done") == (self.covered.get(uid) == images)
            sources = read_contents(self.store, history.study.id).sources
            assert sorted(each.path.read_bytes() for each in sources) == [
                f"meta<{uid}.{image}>".encode() for image in sorted(images)
            ]


def test_the_queue_in_any_order(new_config):
    limits = settings(max_examples=12, stateful_step_count=40)
    run_state_machine_as_test(lambda: Queue(new_config()), settings=limits)

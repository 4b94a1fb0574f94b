"""QA on the studies of a running node."""

import csv

import pytest

from tests.support.images import chest_pixels, leg_pixels, radiograph
from tests.support.node import gateway_json
from tests.support.packs import edited_pack, flag_nothing


@pytest.fixture(scope="module")
def studies(running):
    node, _ = running
    sources = [radiograph(chest_pixels(500 + n), AccessionNumber=f"ACC{n}") for n in range(3)]
    sources += [radiograph(leg_pixels()), radiograph(BodyPartExamined="KNEE")]
    node.send(*sources)
    return {source.StudyInstanceUID: node.settled(source) for source in sources}, sources


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_same_pack_shows_no_difference(running, studies):
    node, _ = running
    replayed = node.json("replay", "--max-shift", 0)
    assert (replayed["passed"], replayed["differ"], len(replayed["studies"])) == (True, 0, 5)
    assert "No difference" in node.run("replay").out


def test_a_worse_candidate_fails_the_gate_and_leaves_everything_as_it_was(
    running, studies, tmp_path
):
    (node, pacs), (before, sources) = running, studies
    sent, blind = len(pacs.attempts), edited_pack(tmp_path / "blind", flag_nothing)
    printed = node.run("replay", "--pack", blind, "--out", "out", expect=1).out
    assert "3 flipped" in printed
    rows = list(csv.DictReader((tmp_path / "out/changes.csv").read_text("utf-8-sig").splitlines()))
    assert [row["replayed_outcome"] for row in rows if row["flipped"] == "1"] == ["no_findings"] * 3
    assert (tmp_path / "out/report.html").read_text().count("data:image/jpeg") == 3
    node.run("replay", "--pack", blind, "--max-flips", 3)
    node.run("replay", "--pack", blind, "--max-flips", 3, "--max-shift", 0.1, expect=1)
    for source in sources:
        now, then = node.settled(source), before[source.StudyInstanceUID]
        assert (now.study, now.results, now.deliveries) == (
            then.study,
            then.results,
            then.deliveries,
        )
        assert now.timeline[-1].kind == "replayed"
    assert len(pacs.attempts) == sent


def test_selections(running, studies):
    (node, _), (_, sources) = running, studies

    def chosen(*selection):
        return [each["study_uid"] for each in node.json("replay", *selection)["studies"]]

    assert (
        chosen("--accession", "ACC1")
        == chosen(sources[1].StudyInstanceUID)
        == [sources[1].StudyInstanceUID]
    )
    sample = (
        "--outcome",
        "findings",
        "--caller",
        "MODALITY",
        "--since",
        "2020-01-01",
        "--sample",
        2,
    )
    assert len(chosen(*sample)) == 2
    assert chosen(*sample) == chosen(*sample)
    assert "No stored study matches" in node.run("replay", "--caller", "NOBODY", expect=2).err
    assert "TYPO" in node.run("replay", "--accession", "ACC1", "--accession", "TYPO", expect=2).err
    assert "no study was scored" in node.run("replay", "--outcome", "not_analysed", expect=1).out


def test_exported_and_stored_studies_can_be_evaluated(running, studies, tmp_path):
    (node, _), (_, sources) = running, studies
    node.run("export", "--outcome", "findings", "--out", "out")
    table = tmp_path / "out/labels.csv"
    table.write_text(table.read_text().replace('"MODALITY",""', '"MODALITY","yes"'))
    assert gateway_json("evaluate", table)["labels"]["abnormal"]["positives"] == 3
    table.write_text(f"study_uid,accession,abnormal\n{sources[0].StudyInstanceUID},,1\n,ACC1,0")
    assert node.json("evaluate", table)["counts"]["scored"] == 2
    table.write_text("accession,abnormal\nA1,1")
    assert "row 2: several studies" in node.run("evaluate", table, expect=2).err


def test_it_sends_only_when_asked_and_marks_what_it_sends(running, studies):
    (node, pacs), source = running, studies[1][0]
    node.run("replay", source.StudyInstanceUID, "--send-to", "pacs")
    assert "QA replay" in pacs.await_objects(source, 4)[2].ImageComments
    node.run("resend", source.StudyInstanceUID, "--to", "pacs", "--originals")
    received = pacs.await_objects(source, 7)
    assert [each.SOPInstanceUID for each in received[4:]] == [
        each.SOPInstanceUID for each in (source, *received[:2])
    ]
    node.run("pin", "--accession", "ACC0")
    assert (node.history(source).study.pinned, node.history(source).study.revision) == (True, 1)

"""A real node, from the first byte in to the PACS."""

import stat
import subprocess
import time

import pytest
from pydicom import dcmread, uid
from pynetdicom import build_context

from gateway.imaging.decoding import DECODABLE
from gateway.imaging.samples import sample
from gateway.store.contents import read_contents
from tests.support.images import chest_pixels, copy_of, leg_pixels, radiograph, same_study, save
from tests.support.node import COMMAND
from tests.support.peers import validation_errors


def kinds(objects):
    return ["SR" if each.Modality == "SR" else "SC" for each in objects]


def test_a_chest_comes_back_as_an_overlay_and_a_report(running, analyse):
    node, pacs = running
    source = radiograph()
    assert node.send(source) == [0]
    history = node.settled(source)
    assert kinds(pacs.of(source)) == ["SC", "SR"]
    assert {each.PatientID for each in pacs.of(source)} == {source.PatientID}
    assert history.results == [analyse(source).result]
    assert [each.kind for each in history.timeline] == [
        "received",
        "analysed",
        "delivered",
        "delivered",
    ]


def test_the_bytes_are_stored_as_sent(running, tmp_path):
    node, _ = running
    source = radiograph()
    source.add_new(0x00090010, "LO", "A PRIVATE BLOCK")
    path = save(source, tmp_path)
    with node.association(source) as association:
        association.send_c_store(path)
    (kept,) = read_contents(node.store, node.history(source).study.id).sources
    data_set = path.read_bytes()[144 + dcmread(path).file_meta.FileMetaInformationGroupLength :]
    assert kept.path.read_bytes().endswith(data_set)


def test_it_answers_echo_and_accepts_every_syntax_and_storage_class(running):
    node, _ = running
    contexts = [
        build_context(uid.DigitalXRayImageStorageForPresentation, each) for each in DECODABLE
    ]
    contexts += [
        build_context(each)
        for each in (uid.Comprehensive3DSRStorage, "1.2.3.4", "1.2.840.10008.1.1")
    ]
    contexts.append(
        build_context(uid.CTImageStorage, [uid.MPEG2MPML, uid.JPEGLSLossless, uid.RLELossless])
    )
    association = node.connect([*contexts, build_context("1.2.840.10008.5.1.4.1.2.2.1")])
    assert association.send_c_echo().Status == 0
    assert len(association.accepted_contexts) == len(contexts)
    assert association.accepted_contexts[-1].transfer_syntax == [uid.JPEGLSLossless]
    association.release()


@pytest.mark.parametrize(
    "syntax", [uid.DeflatedExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.JPEGLSLossless]
)
def test_other_syntaxes_give_the_same_score(syntax, running, analyse):
    node, _ = running
    source = radiograph()
    if syntax.is_compressed:
        source.compress(syntax)
    source.file_meta.TransferSyntaxUID = syntax
    assert node.send(source) == [0]
    assert node.settled(source).study.score == analyse(radiograph()).result.score


def test_a_study_with_no_route_is_recorded_and_gets_no_report(running):
    node, pacs = running
    for source in (radiograph(BodyPartExamined="KNEE"), dcmread(sample("test-SR.dcm"))):
        assert node.send(source) == [0]
        assert "no route" in node.settled(source).results[0].reason
        assert pacs.of(source) == []


def test_a_refused_study_gets_an_sr_that_says_why(running):
    node, pacs = running
    node.send(source := radiograph(leg_pixels()))
    (report,) = pacs.await_objects(source, 1)
    assert "does not look like" in report.ContentSequence[-1].ContentSequence[0].TextValue


def test_a_study_waits_for_the_association_that_feeds_it(running):
    node, _ = running
    frontal = radiograph()
    with node.association(frontal) as association:
        association.send_c_store(same_study(frontal, leg_pixels(), ViewPosition="LL"))
        time.sleep(1.5)
        assert node.history(frontal).study.state == "waiting"
        association.send_c_store(frontal)
    assert [result.outcome for result in node.settled(frontal).results] == ["findings"]


def test_duplicates_late_laterals_and_its_own_results_change_nothing(running):
    node, pacs = running
    node.send(source := radiograph())
    node.settled(source)
    compressed = copy_of(source)
    compressed.compress(uid.JPEGLSLossless, generate_instance_uid=False)
    for again in (source, *pacs.of(source)):
        assert node.send(again) == [0]
        assert node.history(source).study.state == "done"
    assert node.send(compressed, same_study(source, leg_pixels(), ViewPosition="LL")) == [0, 0]
    assert node.settled(source).study.revision == 1
    assert len(pacs.of(source)) == 2


def test_a_late_frontal_makes_a_revision_that_says_what_it_supersedes(running, tmp_path):
    node, pacs = running
    node.send(source := radiograph())
    old_capture, old_report = pacs.await_objects(source, 2)
    node.send(same_study(source, chest_pixels(520)))
    *captures, report = pacs.await_objects(source, 5)[2:]
    series = report.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0]
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == old_report.SOPInstanceUID
    for capture in captures:
        assert old_capture.SOPInstanceUID in capture.DerivationDescription
        assert "supersedes revision 1" in capture.ImageComments
    assert (
        validation_errors(save(report, tmp_path))
        == validation_errors(save(captures[1], tmp_path))
        == []
    )


def test_a_corrected_patient_makes_a_revision_and_an_alert(running):
    node, pacs = running
    node.send(source := radiograph())
    node.settled(source)
    node.send(copy_of(source, PatientID="RIGHT-ONE"))
    assert [each.PatientID for each in pacs.await_objects(source, 4)[2:]] == ["RIGHT-ONE"] * 2
    assert node.json("status")["alerts"][0]["kind"] == "patient_corrected"


def test_other_pixels_under_a_stored_uid_overwrite_nothing(running):
    node, _ = running
    source = radiograph()
    node.send(source, copy_of(source, chest_pixels() // 2))
    history = node.settled(source)
    assert "different pixels" in history.results[-1].reason
    kept = read_contents(node.store, history.study.id).sources
    assert dcmread(kept[0].path).PixelData == source.PixelData != dcmread(kept[1].path).PixelData


def test_an_image_cut_off_before_its_pixels_still_counts_against_its_study(running, tmp_path):
    node, _ = running
    source = radiograph()
    source.private_block(0x0029, "VENDOR", create=True).add_new(1, "OB", b"private!" * 500)
    path = save(source, tmp_path)
    path.write_bytes(path.read_bytes().partition(b"private!")[0])
    with node.association(source) as association:
        assert association.send_c_store(path).Status == 0xC000
    assert "cut short" in node.settled(source).results[-1].reason


def test_an_object_cut_off_within_an_attribute_is_not_acknowledged(running, tmp_path):
    node, _ = running
    path = save(source := radiograph(), tmp_path)
    path.write_bytes(path.read_bytes().partition(b"MONOCHROME")[0])
    with node.association(source) as association:
        assert association.send_c_store(path).Status == 0xC000


@pytest.mark.parametrize("compressed", [False, True])
def test_truncated_pixels_are_not_acknowledged_and_a_whole_copy_mends_them(
    compressed, running, tmp_path
):
    node, _ = running
    source = radiograph()
    if compressed:
        source.compress(uid.JPEGLSLossless)
    path = save(source, tmp_path)
    path.write_bytes(path.read_bytes()[:-2000])
    with node.association(source) as association:
        assert association.send_c_store(path).Status == 0xC000
    assert "cut short" in node.settled(source).results[-1].reason
    assert node.send(source) == [0]
    assert node.settled(source).study.outcome == "findings"


def test_an_object_with_no_study_is_refused(running):
    assert running[0].send(radiograph(StudyInstanceUID=None)) == [0xA900]


def test_no_uid_or_name_steers_a_path_or_forges_a_log_line(running, tmp_path):
    node, _ = running
    source = radiograph(
        StudyInstanceUID="../../x\nERROR forged", PatientName="\x1b[2J<b>", AccessionNumber="=1+1"
    )
    assert node.send(source) == [0]
    source.StudyInstanceUID = "../../x ERROR forged"
    node.settled(source)
    assert {path.name for path in node.folder.iterdir()} == {"data", "gateway.toml", "node.log"}
    assert not [line for line in node.log.splitlines() if line.startswith("ERROR")]
    assert "\x1b" not in node.run("show", source.StudyInstanceUID).out
    node.run("export", source.StudyInstanceUID, "--out", tmp_path / "deep" / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["deep"]
    assert '"\'=1+1"' in (tmp_path / "deep" / "out" / "labels.csv").read_text()


def test_logs_and_the_trail_name_no_patient_and_data_is_private(running):
    node, _ = running
    node.send(source := radiograph())
    node.settled(source)
    for secret in ("Secretname", "SECRET-ID", "19500607", "1950-06-07"):
        assert secret not in node.log + node.run("audit").out
    for path in (node.data, *node.data.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_status_studies_show_and_check(running):
    node, _ = running
    node.send(source := radiograph(AccessionNumber="FIND-ME"), calling="ROOM_9")
    node.settled(source)
    status = node.json("status")
    assert (status["running"], status["destinations"]["pacs"]["problem"]) == (True, None)
    assert "pacs" in node.run("status").out
    for selection in (("--accession", "FIND-ME"), ("--caller", "ROOM_9", "--outcome", "findings")):
        assert [each["uid"] for each in node.json("studies", *selection)] == [
            source.StudyInstanceUID
        ]
    assert node.json("studies", "--until", "2001-01-01") == []
    assert source.StudyInstanceUID in node.run("studies").out
    assert "Nodule or mass" in node.run("show", source.StudyInstanceUID).out
    assert "No study 1.2" in node.run("show", "1.2", expect=2).err
    assert "answers C-ECHO" in node.run("check").out


def test_a_second_node_on_the_same_folder_is_refused(running):
    second = subprocess.run(
        [*COMMAND, "serve", "-c", running[0].config], capture_output=True, text=True
    )
    assert second.returncode == 2
    assert "Another node is using" in second.stderr

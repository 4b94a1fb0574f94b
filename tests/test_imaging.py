"""One radiograph, however it is written, gives one image."""

from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate, generate_frames
from pydicom.tag import Tag

from gateway.errors import UnreadableImage
from gateway.imaging.decoding import decompress
from gateway.imaging.header import HEADER_KEYWORDS, Header
from gateway.imaging.likeness import likeness, resembles_any
from gateway.imaging.radiograph import read_radiograph
from gateway.imaging.samples import CHEST, sample
from gateway.imaging.study import gather_studies
from tests.support.images import chest_pixels, leg_pixels, radiograph, same_study, save
from tests.support.peers import run


def shown(dataset, folder):
    return read_radiograph(save(dataset, folder)).pixels.astype(int)


def is_the_chest(pixels, tolerance=1):
    return np.abs(pixels - chest_pixels()).max() <= tolerance


@pytest.mark.parametrize(
    "command",
    [
        ("dcmconv", "+ti"),
        ("dcmconv", "+tb"),
        ("dcmconv", "+td"),
        ("dcmconv", "-F", "+ti"),
        ("dcmconv", "-F", "+te"),
        ("dcmconv", "-F", "+tb"),
        ("dcmcrle",),
        ("dcmcjpeg", "+e1"),
        ("dcmcjpeg", "+el"),
        ("dcmcjpls",),
    ],
    ids=" ".join,
)
def test_every_lossless_encoding_by_dcmtk_gives_the_same_result(command, analyse, tmp_path):
    plain = save(radiograph(), tmp_path)
    run(*command, plain, tmp_path / "other")
    assert analyse(tmp_path / "other").result == analyse(plain).result


def test_jpeg_2000_gives_the_same_pixels():
    compressed, plain = (read_radiograph(sample(name)) for name in ("RG1_J2KR.dcm", CHEST))
    assert np.array_equal(compressed.pixels, plain.pixels)


@pytest.mark.parametrize("syntax", [uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K])
def test_high_throughput_jpeg_2000_gives_the_same_result(syntax, analyse, tmp_path):
    dataset = radiograph(bits=16)
    expected = analyse(dataset).result
    dataset.PixelData = encapsulate(
        [imagecodecs.htj2k_encode(dataset.pixel_array, reversible=True)]
    )
    dataset.file_meta.TransferSyntaxUID = syntax
    assert analyse(dataset).result == expected


@pytest.mark.parametrize(("bits", "option"), [(8, "+eb"), (12, "+ee")])
def test_lossy_jpeg_is_read(bits, option, tmp_path):
    run("dcmcjpeg", option, save(radiograph(bits=bits), tmp_path), tmp_path / "lossy")
    pixels = read_radiograph(tmp_path / "lossy").pixels
    assert np.corrcoef(pixels.ravel(), chest_pixels().ravel())[0, 1] > 0.995


def test_jpeg_extended_with_a_wrong_scan_header_is_read():
    wrong, right = (read_radiograph(sample(name)) for name in ("JPEG-lossy.dcm", "JPGExtended.dcm"))
    assert np.array_equal(wrong.pixels, right.pixels)


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("693_J2KR.dcm", "693_UNCR.dcm"),
        ("US1_J2KR.dcm", "US1_UNCR.dcm"),
        ("MR_small_jpeg_ls_lossless.dcm", "MR_small.dcm"),
        ("SC_rgb_jls_lossy_line.dcm", "SC_rgb.dcm"),
        ("SC_rgb_dcmtk_+eb+cy+n1.dcm", "SC_rgb_dcmtk_ebcyn1_dcmd.dcm"),
    ],
)
def test_signed_and_colour_originals_decompress_to_their_twins(name, twin):
    decompress(dataset := pydicom.dcmread(sample(name)))
    assert (
        np.abs(dataset.pixel_array.astype(int) - pydicom.dcmread(sample(twin)).pixel_array).max()
        <= 3
    )


def test_monochrome1_is_inverted_once_and_after_the_window(tmp_path):
    dataset = radiograph(WindowCenter=1000 + 128, WindowWidth=256, PresentationLUTShape="INVERSE")
    dataset.set_pixel_data(1255 - chest_pixels().astype(np.uint16), "MONOCHROME1", 12)
    assert is_the_chest(shown(dataset, tmp_path))


def test_signed_pixels_and_a_rescale(tmp_path):
    dataset = radiograph(RescaleSlope=2, RescaleIntercept=400, WindowCenter=256, WindowWidth=512)
    dataset.set_pixel_data(chest_pixels().astype(np.int16) - 200, "MONOCHROME2", 12)
    assert is_the_chest(shown(dataset, tmp_path))


@pytest.mark.parametrize("sequence", ["ModalityLUTSequence", "VOILUTSequence"])
def test_lookup_tables(sequence, tmp_path):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 12 if sequence[0] == "V" else 16])
    table.add_new("LUTData", "OW", np.arange(4095, -1, -1, dtype="<u2").tobytes())
    assert is_the_chest(shown(radiograph(255 - chest_pixels(), **{sequence: [table]}), tmp_path), 2)


@pytest.mark.parametrize(
    "window",
    [
        {"WindowCenter": [2048, 100], "WindowWidth": [4096, 50]},
        {"WindowCenter": [0, 2048], "WindowWidth": [0, 4096]},
        {"WindowCenter": "", "WindowWidth": "", "RescaleSlope": "", "RescaleIntercept": ""},
        {"WindowCenter": None, "WindowWidth": None},
        {"WindowCenter": 128, "WindowWidth": 256},
        {"WindowCenter": "NaN", "WindowWidth": "4096.000000000000000000001"},
    ],
)
def test_several_empty_or_senseless_windows(window, tmp_path):
    pixels = shown(radiograph(**window), tmp_path)
    assert np.corrcoef(pixels.ravel(), chest_pixels().ravel())[0, 1] > 0.999


def test_padding_is_black_and_does_not_set_the_range(tmp_path):
    dataset = radiograph(WindowCenter=None, WindowWidth=None)
    stored = chest_pixels().astype(np.uint16)
    stored[:40] = 4095
    dataset.set_pixel_data(stored, "MONOCHROME2", 12)
    dataset.add_new("PixelPaddingValue", "US", 4095)
    pixels = shown(dataset, tmp_path)
    assert pixels[:40].max() == 0
    assert pixels[40:].max() == 255


def test_grey_wrapped_in_rgb_is_read_and_true_colour_is_not(tmp_path):
    dataset, rgb = radiograph(bits=8), np.dstack([chest_pixels()] * 3)
    dataset.set_pixel_data(rgb, "RGB", 8)
    assert is_the_chest(shown(dataset, tmp_path))
    rgb[100:200, 100:200] = (255, 0, 0)
    dataset.set_pixel_data(rgb, "RGB", 8)
    with pytest.raises(UnreadableImage, match="colour"):
        shown(dataset, tmp_path)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, None),
        ({"PixelSpacing": [0, 0]}, None),
        ({"PixelSpacing": [0.2, 0.1]}, (0.1, 0.2)),
        ({"PixelSpacing": "", "ImagerPixelSpacing": [0.14, 0.14]}, (0.14, 0.14)),
    ],
)
def test_spacing(attributes, expected, tmp_path):
    assert read_radiograph(save(radiograph(**attributes), tmp_path)).spacing_mm == expected


def test_a_16_bit_png_is_not_clipped(tmp_path):
    Image.fromarray(chest_pixels().astype(np.uint16) * 257).save(tmp_path / "deep.PNG")
    pixels = read_radiograph(tmp_path / "deep.PNG").pixels
    assert np.corrcoef(pixels.ravel(), chest_pixels().ravel())[0, 1] > 0.999


@pytest.mark.parametrize(
    "syntax", [None, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless]
)
def test_truncated_pixels_are_refused(syntax, tmp_path):
    dataset = radiograph()
    if syntax:
        dataset.compress(syntax)
        frame = next(generate_frames(dataset.PixelData))
        dataset.PixelData = encapsulate([frame[: len(frame) * 9 // 10]])
    else:
        dataset.PixelData = dataset.PixelData[:-5000]
    with pytest.raises(UnreadableImage, match="cut short"):
        shown(dataset, tmp_path)


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"Rows": 60000, "Columns": 60000}, "over the limit"),
        ({"NumberOfFrames": 9}, "several frames"),
        ({"pixels": np.full((300, 300), 9, np.uint8)}, "blank"),
        ({"pixels": np.eye(40, dtype=np.uint8)}, "too small"),
    ],
)
def test_refusals_say_why(attributes, reason, tmp_path):
    with pytest.raises(UnreadableImage, match=reason):
        shown(radiograph(**attributes), tmp_path)


@pytest.mark.parametrize("syntax", [uid.JPEG2000Lossless, uid.JPEGLSLossless])
@pytest.mark.parametrize("side", [200, 900])
def test_a_codestream_of_another_size_than_its_header_is_refused(syntax, side, tmp_path):
    dataset = radiograph()
    dataset.compress(syntax)
    dataset.Rows = dataset.Columns = side
    with pytest.raises(UnreadableImage, match="damaged"):
        shown(dataset, tmp_path)


def test_none_of_pydicoms_test_files_crashes_or_passes_for_a_chest(analyse):
    files = [p for p in (Path(pydicom.__file__).parent / "data").rglob("*") if p.is_file()]
    files = [path for path in files if path.suffix not in (".py", ".pyc")]
    assert len(files) > 150
    for path in files:
        result = analyse(path).result
        assert result.outcome == "not_analysed", path
        assert result.reason


@pytest.mark.parametrize(
    ("attributes", "years"),
    [
        ({"PatientAge": "062Y"}, 62),
        ({"PatientAge": "62"}, 62),
        ({"PatientAge": "006M"}, 0.5),
        ({"PatientAge": "000Y"}, 75),
        ({"PatientBirthDate": "2008.01.01"}, 18),
        ({"PatientBirthDate": "20080102"}, 17),
        ({"PatientBirthDate": "00000000"}, None),
    ],
)
def test_age(attributes, years):
    assert Header.of(radiograph(**attributes)).age == years


def test_stat_is_read_from_the_request():
    request = Dataset()
    request.RequestedProcedurePriority = "STAT"
    assert Header.of(radiograph(RequestAttributesSequence=[Dataset(), request])).is_stat
    assert not Header.of(radiograph(RequestedProcedurePriority="ROUTINE")).is_stat


def test_the_listener_parses_every_attribute_that_a_header_reads():
    asked = set()

    class Watched(Dataset):
        def get_item(self, key, **options):
            asked.add(Tag(key))

        def get(self, key):
            asked.add(Tag(key))

        __contains__ = get

    Header.of(Watched())
    assert asked == set(map(Tag, HEADER_KEYWORDS))


_KEYWORDS = ["PatientName", "PatientID", "PatientAge", "PatientBirthDate", "StudyDate", "Modality"]
_KEYWORDS += [
    "BodyPartExamined",
    "StudyInstanceUID",
    "SpecificCharacterSet",
    "ViewPosition",
    "Rows",
]


@given(st.dictionaries(st.sampled_from(_KEYWORDS), st.binary(max_size=24)))
def test_any_bytes_make_a_header_of_printable_text(raw):
    elements = (RawDataElement(Tag(k), None, len(v), v, 0, True, True) for k, v in raw.items())
    header = Header.of(Dataset({element.tag: element for element in elements}))
    assert all(value.isprintable() for value in vars(header).values() if isinstance(value, str))
    assert header.age is None or header.age >= 0


def test_files_are_gathered_by_study(tmp_path):
    first = radiograph()
    for name, dataset in {"a": first, "b": radiograph(), "c": same_study(first)}.items():
        save(dataset, tmp_path, name)
    names = [[source.path.name for source in study] for study in gather_studies([tmp_path])]
    assert names == [["a", "c"], ["b"]]


def test_likeness_survives_another_size_and_window():
    known = {likeness(chest_pixels())}
    others = [chest_pixels(900), (chest_pixels() * 0.8).astype(np.uint8), leg_pixels()]
    others.append(chest_pixels()[:, ::-1].copy())
    assert resembles_any([likeness(each) for each in others], known).tolist() == [
        True,
        True,
        False,
        False,
    ]

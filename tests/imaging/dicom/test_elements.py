"""The parser that remembers elements, against pydicom reading each file afresh."""

import io
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset, FileMetaDataset, dcmread, uid

from photopeak.imaging.dicom.elements import HeaderParser

SYNTAXES = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian)
NAMES = {"ISO_IR 100": "Müller", "ISO_IR 192": "Müller", "ISO_IR 144": "Иванов"}


def written(syntax, character_set, number, is_length_defined):
    dataset, item = Dataset(), Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.SpecificCharacterSet = character_set
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.CTImageStorage, f"1.2.3.{number}"
    dataset.PatientName = item.CodeMeaning = NAMES[character_set]
    dataset.ProcedureCodeSequence = [item]
    dataset["ProcedureCodeSequence"].is_undefined_length = not is_length_defined
    dataset.InstanceNumber, dataset.BitsAllocated = number, 16
    dataset.private_block(0x0009, "A vendor", create=True).add_new(1, "LO", "x" * (number % 3))
    dataset.PixelData = bytes(8)
    stream = io.BytesIO()
    dataset.save_as(stream, enforce_file_format=True)
    return stream.getvalue()


files = st.builds(
    written,
    st.sampled_from(SYNTAXES),
    st.sampled_from(list(NAMES)),
    st.integers(0, 120),
    st.booleans(),
)


@settings(max_examples=40)
@given(st.lists(files, min_size=2, max_size=5))
def test_each_file_reads_as_if_it_were_the_first(contents):
    parser = HeaderParser()
    for content in contents:
        ours, theirs = io.BytesIO(content), io.BytesIO(content)
        parsed, expected = parser.parse(ours), dcmread(theirs, stop_before_pixels=True)
        assert parsed.dataset(parsed.elements).to_json_dict() == expected.to_json_dict()
        assert ours.tell() == theirs.tell()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("syntax", SYNTAXES[:2])
def test_a_file_cut_anywhere_does_not_spoil_the_next(syntax):
    content = written(syntax, "ISO_IR 100", 17, True)
    expected = dcmread(io.BytesIO(content), stop_before_pixels=True).to_json_dict()
    for length in range(len(content) - 170, len(content)):
        parser = HeaderParser()
        with suppress(Exception):
            parser.parse(io.BytesIO(content[:length]))
        parsed = parser.parse(io.BytesIO(content))
        assert parsed.dataset(parsed.elements).to_json_dict() == expected

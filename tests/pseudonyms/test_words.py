import ast
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import photopeak
from photopeak.pseudonyms.words import is_technical, own_words

ABOUT_THE_STUDY = (
    *("imaging/suv/*.py", "imaging/plausibility.py", "imaging/options.py", "imaging/sources.py"),
    *("imaging/nifti_study.py", "imaging/rois.py", "imaging/resampling.py", "findings/mask.py"),
    *("imaging/dicom/selection.py", "imaging/dicom/assembly.py", "imaging/dicom/reading.py"),
    *("batch/pairs.py", "batch/studies.py"),
)
"""The modules whose repairs, notes and refusals a researcher needs. The rest are about files."""
A_FILE = re.compile(r"\bpath\b|file\.name|self\.name|source\.pet")


def messages(*patterns):
    """Each text in those modules, with 1234 for its values; and whether one of them is a file."""
    for path in (p for pattern in patterns for p in Path(photopeak.__file__).parent.glob(pattern)):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        passed = {node.value for node in nodes if isinstance(node, ast.Expr)}
        passed |= {part for n in nodes if isinstance(n, ast.JoinedStr) for part in n.values}
        for node in (node for node in nodes if node not in passed):
            parts = node.values if isinstance(node, ast.JoinedStr) else [node]
            values = [ast.unparse(one) for one in parts if isinstance(one, ast.FormattedValue)]
            text = "".join(
                str(one.value) if isinstance(one, ast.Constant) else "1234" for one in parts
            )
            if re.search(r"\b[a-z]{2,} [a-z]{2}", text):
                yield text, any(map(A_FILE.search, values))


def test_no_message_about_a_study_is_withheld_for_its_wording():
    """After rewording one, add its new words to `own` in words.toml."""
    texts = [text for text, names_a_file in messages(*ABOUT_THE_STUDY) if not names_a_file]
    words = set(re.sub(r'"[^"]*"|1234|as 09:30 or 2026\S+', " ", " ".join(texts)).split())
    assert len(texts) > 150
    assert {word for word in words if not own_words(word)} == set()


def test_a_message_about_a_folder_is_withheld_though_its_name_is_a_mere_number():
    texts = [text for text, names_a_file in messages("imaging/dicom/files.py") if names_a_file]
    assert len(texts) > 3
    assert list(filter(own_words, texts)) == []


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("PatientWeight (0010,1030) is 72000: read as grams.", False),
        ("RadionuclideTotalDose (0018,1074) is 280.5: read as MBq.", True),
        ("The scan's start was taken as 10:31:05 by SeriesTime (0008,0031), not 10:02.", True),
        ("Injection time set to 2026-03-14T09:30.", False),
        ("SeriesTime (0008,0031) is 'the time', not a time", False),
        ("the/scan is missing.", False),
        ("Smith is missing.", False),
        ("0042 is missing.", False),
    ],
)
def test_a_sentence_is_kept_whole_or_not_at_all(text, kept):
    assert own_words(text) == (text if kept else "")


@given(st.text(), st.text())
def test_no_text_around_a_name_lets_it_through(before, after):
    for text in (f"{before}Smith{after}", f'series 2 "{before}Smith{after}": not axial'):
        assert "Smith" not in own_words(text)
        assert not is_technical(text, "technical")


def test_technical_terms_hold_no_date_or_long_number():
    for text in ("SIEMENS Biograph128_mCT", "PSF+TOF 3i21s", "XYZ Gauss5.00", "FDG ^18^F"):
        assert is_technical(text, "technical")
    for text in ("OSEM 14.3.26", "OSEM 2026", "OSEM 123456", "1234", "OSEM Müller"):
        assert not is_technical(text, "technical")

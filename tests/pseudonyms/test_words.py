import pytest
from hypothesis import given
from hypothesis import strategies as st

from photopeak.pseudonyms.words import is_technical, own_words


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

import hashlib
import hmac
import json
import os
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.uid import UID

from photopeak import RefusalError, make_key
from photopeak.files import Destination
from photopeak.pseudonyms import Key, read_key

PHRASE = "correct horse battery staple"


def key_from(path, content):
    path.write_bytes(content)
    return read_key(path)


def test_a_key_gives_what_the_docs_say_however_its_file_was_saved(tmp_path):
    secret = hashlib.scrypt(b"correcthorsebatterystaple", salt=b"photopeak", n=2**14, r=8, p=1)
    expected = hmac.digest(secret, b"patient:P-17", "sha256").hex()[:12].upper()
    for text, encoding in ((PHRASE, "ascii"), (f"{PHRASE}\r\n", "utf-8-sig"), (PHRASE, "utf-16")):
        assert key_from(tmp_path / "k", text.encode(encoding)).pseudonym("P-17") == f"PP-{expected}"
    assert key_from(tmp_path / "k", PHRASE.upper().encode()).pseudonym("P-17") != f"PP-{expected}"


@given(st.binary(min_size=8), st.text(), st.dates(date(1950, 1, 1)), st.dates(date(1950, 1, 1)))
def test_a_patients_dates_move_together_and_by_over_a_year(secret, patient, first, second):
    key = Key(secret)
    moved = [date.fromisoformat(key.shifted(patient, f"{day:%Y%m%d}")) for day in (first, second)]
    assert moved[1] - moved[0] == second - first
    assert 365 < (first - moved[0]).days < 3653
    assert UID(key.uid(patient + "1")).is_valid


@pytest.mark.parametrize("day", ["", "19000101", "1900-01-02", "UNKNOWN", "20261399"])
def test_what_is_no_true_date_is_left_out(day):
    assert Key(b"k").shifted("P", day) == ""


@pytest.mark.parametrize("content", [None, b"", b"\xef\xbb\xbf\r\n", b"1234", b"x" * 70_000])
def test_a_missing_or_unfit_key_is_refused_and_never_made(tmp_path, content):
    if content is not None:
        (tmp_path / "k").write_bytes(content)
    with pytest.raises(RefusalError, match="photopeak key new") as refused:
        read_key(tmp_path / "k")
    assert (refused.value.field, (tmp_path / "k").exists()) == ("pseudonymise", content is not None)


def test_a_new_key_is_private_and_replaces_nothing(tmp_path):
    make_key(tmp_path / "a")
    make_key(tmp_path / "b")
    key = read_key(tmp_path / "a")
    with pytest.raises(RefusalError, match="exists"):
        make_key(tmp_path / "a")
    assert read_key(tmp_path / "a") == key != read_key(tmp_path / "b")
    assert os.name == "nt" or (tmp_path / "a").stat().st_mode & 0o077 == 0


def test_a_folder_with_the_key_or_with_other_outputs_is_refused(tmp_path):
    def write(folder, key_id):
        with Destination(folder, f"job {key_id}", key_id=key_id).staged() as stage:
            (stage / f"file{key_id}").touch()

    key = key_from(tmp_path / "k", PHRASE.encode())
    write(tmp_path / "own", key.id)
    write(tmp_path / "other", "1234")
    write(tmp_path / "named" / "studies" / "x", "")
    (tmp_path / "released").mkdir()
    (tmp_path / "released" / "result.json").write_text(json.dumps({"study": {"patient_id": "P"}}))
    assert read_key(tmp_path / "k", tmp_path / "own") == key
    causes = {
        ".": "inside",
        "other": "another key",
        "named": "identified",
        "released": "identified",
    }
    for folder, cause in causes.items():
        with pytest.raises(RefusalError, match=cause):
            read_key(tmp_path / "k", tmp_path / folder)
    for folder in ("own", "own/why/refused"):
        with pytest.raises(RefusalError, match="own holds pseudonymised"):
            write(tmp_path / folder, "")
    assert not (tmp_path / "own/why").exists()
    write(tmp_path / "named/studies/x/shared", key.id)

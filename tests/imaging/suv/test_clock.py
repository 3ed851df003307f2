from datetime import date, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photopeak.imaging.suv.clock import nearest_with_clock, parse_moment, parse_time
from photopeak.imaging.suv.reference_time import mean_count_time_s

moments = st.datetimes(datetime(1900, 1, 2), datetime(2100, 1, 1))


@given(moments, st.sampled_from(["", "+0000", "-0930"]))
def test_dicom_times_are_read_back(moment, offset):
    assert parse_moment(f"{moment:%Y%m%d%H%M%S.%f}{offset}") == moment
    assert parse_time(f"{moment:%H:%M:%S.%f}") == moment.time()
    assert parse_time(f"{moment:%H%M}") == moment.time().replace(second=0, microsecond=0)


@given(st.text("0123456789.+-: a", max_size=28))
def test_any_text_is_a_moment_or_a_value_error(text):
    try:
        moment = parse_moment(text)
    except ValueError:
        return
    assert moment is None or moment.date() == date.fromisoformat(text[:8])


@pytest.mark.parametrize("text", ["250000", "1", "106100", "100099", "ten"])
def test_impossible_times(text):
    with pytest.raises(ValueError):  # noqa: PT011
        parse_time(text)


@given(moments, st.timedeltas(timedelta(hours=-11), timedelta(hours=11)))
def test_a_clock_time_lands_on_the_nearest_day(moment, apart):
    assert nearest_with_clock(moment.time(), moment + apart) == moment


@given(st.floats(1, 3600), st.floats(600, 300_000))
def test_activity_at_the_mean_count_time_is_the_frames_mean(duration_s, half_life_s):
    mean = (0.5 ** ((np.arange(4000) + 0.5) / 4000 * duration_s / half_life_s)).mean()
    assert 0.5 ** (mean_count_time_s(duration_s, half_life_s) / half_life_s) == pytest.approx(mean)

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from photopeak.cohorts.splits import split_by_patient


@given(st.lists(st.integers(0, 40), min_size=1), st.integers(2, 6), st.integers(0, 9))
def test_a_patient_is_in_one_fold_and_each_stratum_is_dealt_evenly(patients, count, seed):
    folds = split_by_patient(patients, count, seed, [str(patient % 2) for patient in patients])
    placed = set(zip(patients, folds.tolist(), strict=True))
    assert len(placed) == len(set(patients))
    for stratum in (0, 1):
        sizes = Counter(fold for patient, fold in placed if patient % 2 == stratum)
        assert max(sizes[f] for f in range(count)) - min(sizes[f] for f in range(count)) <= 1

from .registration import register as register
from .same_patient import SamePatient as SamePatient
from .same_patient import check_same_patient as check_same_patient
from .surfaces import BodyShape as BodyShape
from .transform import Fit as Fit
from .transform import Registration as Registration

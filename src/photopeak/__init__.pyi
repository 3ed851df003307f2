from .api import analyze as analyze
from .api import check_identity as check_identity
from .api import measure as measure
from .api_compare import compare as compare
from .batch import analyze_archive as analyze_archive
from .batch import link_pseudonyms as link_pseudonyms
from .errors import RefusalError as RefusalError
from .files import SetAsideWarning as SetAsideWarning
from .findings import Result as Result
from .follow_up import Comparison as Comparison
from .imaging import ReadOptions as ReadOptions
from .parathyroid import learn_parathyroid_tree as learn_parathyroid_tree
from .parathyroid import meets_miami_criterion as meets_miami_criterion
from .parathyroid import score_parathyroid as score_parathyroid
from .parathyroid import score_parathyroid_cohort as score_parathyroid_cohort
from .pseudonyms import make_key as make_key

__version__: str

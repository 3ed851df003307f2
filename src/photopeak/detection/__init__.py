"""Finding disease anywhere in the scan. `search` is the way in, and runs these steps:

1. `body` smooths the PET onto the anatomy's grid, and takes this patient's normal levels.
2. `candidates` gathers the marks of `lesion_network`, and the `hills` that stand out or that
   `mip_network` marks.
3. `features` gives each one record, with the tissue that `compartments` places it in.
4. `decision` makes it a lesion, a focus for review, or dismissed.
5. `listing` outlines what is kept, after any lesions that a user or a model has `drawn`.
6. `measuring` numbers, measures and places the outlines.

`patterns` and `cautions` say why a search may be incomplete, and `baselines` holds the simpler
methods that evaluation compares with.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Findings, alerts and the result, with a reader's decisions.

`result` holds each `finding`, and `stored` opens those of any release. `review` is what a reader
has decided, by `editing` and `outlining`. `mask` reads a user's own outlines, and `names` tells
the lesions among them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

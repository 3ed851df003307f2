"""What the batch's and the server's worker processes share."""

import multiprocessing
import os
import threading


def end_with_parent() -> None:
    """A parent that is killed cannot stop its workers, so each one watches it."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

"""Transformers swaps its own module as it is imported, and patches torch as it loads. So threads take turns."""

import os
import threading

LOADING = threading.Lock()
if hasattr(os, "register_at_fork"):  # The thread that holds it is not there to let go.
    os.register_at_fork(after_in_child=lambda: LOADING.release() if LOADING.locked() else None)

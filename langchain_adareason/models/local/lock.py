"""Transformers swaps its own module as it is imported, and patches torch as it loads. So threads take turns."""

import threading

LOADING = threading.Lock()

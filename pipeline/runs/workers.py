"""Workers that end with the command that started them."""

import os
import signal
import threading
import time
from functools import cache

POLL_SECONDS = 0.2


@cache
def follow(parent: int) -> None:
    """Exit once `parent` has gone, however it went. The store is safe against a stop at any moment."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(POLL_SECONDS)
        os._exit(1)

    # Ctrl-C reaches every process of the command, and the parent answers for all of them.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()

"""tox.ini puts this on the path of every Python process. The tests start thousands, and each would
spend a sixth of its time looking for garbage among its modules, again and again."""

import atexit
import gc
import sys

gc.set_threshold(100_000)
# Triton would list its frozen objects as leaks.
atexit.register(lambda: gc.unfreeze() if "triton" in sys.modules else gc.freeze())

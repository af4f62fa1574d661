"""What the process that steps are forked from imports first. Nothing here may start a thread pool."""

import gc
import os

for _stream in (1, 2):  # what libraries say as they load is not for the terminal; each step sets its own
    os.dup2(os.open(os.devnull, os.O_WRONLY), _stream)
gc.disable()  # imports make no garbage, and collecting takes a quarter of their time

import kfp.dsl.executor_main  # noqa: E402, F401
import numpy as np  # noqa: E402

import clicklift.components.step  # noqa: E402, F401
from clicklift.hashing import combine  # noqa: E402

combine(np.int64(0), np.int64(0))  # numba takes half a second to load its first kernel

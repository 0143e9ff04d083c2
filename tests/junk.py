"""Values that no argument or stored field should take unchecked, and the groups of them that some may."""

from pathlib import Path

import numpy as np

HUGE = 2**70
JSON_JUNK = [
    *(None, True, -1, 0, 3, HUGE, 0.5, float("nan"), float("inf")),
    *("", "x", "1", "a:b"),
    *([], [None], [[1, 2], [3]], ["x"], {}, {"x": 1}),
]
NO_NUMBERS, TWO_NUMBERS = np.array([]), np.array([-1, 10**9])
# What a person may type, and arrays that would reach compiled code.
JUNK = [*JSON_JUNK, Path("nowhere"), NO_NUMBERS, np.array([[1.5]]), TWO_NUMBERS]

FLAGS = [True, 0]
SEEDS = [0, 3, HUGE]
NUMBERS = [True, -1, 0, 3, 0.5]
TEXTS = ["x", "1", "a:b"]
PATHS = ["x", "1", "a:b", Path("nowhere")]
DICTS = [{}, {"x": 1}]

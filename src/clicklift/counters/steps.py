"""Time in steps. Step n is the one that ends at n × `step` after 1970-01-01 UTC."""

import numpy as np

from clicklift.arrays import Doubles, Ints
from clicklift.counters.definition import MICROSECOND
from clicklift.counters.settings import CounterSettings


def own_steps(timestamps_us: Ints, settings: CounterSettings) -> Ints:
    """The step in which each time is counted."""
    return timestamps_us // (settings.step // MICROSECOND) + 1


def visible_steps(timestamps_us: Ints, settings: CounterSettings) -> Ints:
    """The last step that ended at least `delay` before each time."""
    return (timestamps_us - settings.delay // MICROSECOND) // (settings.step // MICROSECOND)


def visible_from(steps: Ints, settings: CounterSettings) -> Ints:
    """The first microsecond at which each step is visible."""
    return steps * (settings.step // MICROSECOND) + settings.delay // MICROSECOND


def halvings(settings: CounterSettings) -> Doubles:
    """How many times a sum halves in one step, for each half-life."""
    return np.array([settings.step / half_life for half_life in settings.half_lives])

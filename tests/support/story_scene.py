"""A scene with tracks, whose answers can be worked out by hand."""

import numpy as np

from dcl_jax.facts import Event, EventKind, Facts

T = np.arange(100)
# Red enters from the left at frame 10, hits blue at 40, and stops. Blue slides up to the right, hits gray at 70, and
# is turned downwards. Gray then leaves by the right. Cyan lies in front throughout.
_PATHS = [
    ([10, 40], [(0.02, 0.5), (0.4, 0.5)]),
    ([40, 70, 99], [(0.47, 0.5), (0.7, 0.3), (0.72, 0.45)]),
    ([70, 90], [(0.76, 0.28), (0.99, 0.28)]),
    ([0], [(0.3, 0.8)]),
]
CENTERS = np.array([[np.interp(T, times, axis) for axis in np.transpose(points)] for times, points in _PATHS]).swapaxes(
    1, 2
)
MOVING = np.array([T <= 40, T > 38, T > 72, T < 0])
FACTS = Facts(
    objects=[
        {"color": "red", "material": "metal", "shape": "sphere"},
        {"color": "blue", "material": "rubber", "shape": "cube"},
        {"color": "gray", "material": "rubber", "shape": "cylinder"},
        {"color": "cyan", "material": "rubber", "shape": "cube"},
    ],
    visible=np.array([T >= 10, T >= 0, T <= 90, T >= 0]),
    motion={"moving": MOVING, "stationary": ~MOVING},
    events=[
        Event(EventKind.START, (), 0),
        Event(EventKind.END, (), 99),
        Event(EventKind.IN, (0,), 10),
        Event(EventKind.COLLISION, (0, 1), 40),
        Event(EventKind.COLLISION, (1, 2), 70),
        Event(EventKind.OUT, (2,), 91),
    ],
    counterfactual={0: set(), 1: set(), 2: {(0, 1)}, 3: {(0, 1), (1, 2)}},
    centers=CENTERS,
)

"""A scene's tracks in; a `Forecast` of collisions out, from a hand-written simulator with CLEVRER's physics as priors.

bodies     The simulator: discs that slide and collide.
fitting    Samples positions, velocities, masses and restitutions that fit the tracks: an ensemble of simulations.
ensemble   Turns the members' collisions into probabilities.
route      Lifts the tracks to the ground, and runs these in turn.
"""

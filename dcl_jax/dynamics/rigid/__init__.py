"""A scene's tracks in; a `Forecast` of collisions out, from a hand-written simulator with CLEVRER's physics as priors.

bodies     The simulator: discs that slide and collide.
measuring  Lifts the tracks to the ground plane, with their noise.
fitting    Samples positions, velocities, masses and restitutions that fit the tracks: an ensemble of simulations.
members    Rolls each member out, for the future and for every removal.
ensemble   Turns the members' collisions into probabilities.
route      Runs these in turn.
"""

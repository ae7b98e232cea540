"""Tracks with their pixels in; a `Forecast` of collisions out, by the paper's dynamics predictor (appendix C).

trajectories   Brings the tracks to the network's coordinates, with a patch of pixels for each step.
network        `PropNet` (eq. 4-6), which predicts the next boxes and patches. It can be used by itself.
rollouts       Rolls it out with and without each object, and makes an `Observation` of each rollout.
pasting        Draws the predicted patches into the crops and frames of those observations.
route          Has the concept learner find the collisions in them.
"""

"""A video's frames in; object tracks and their features out (the paper's section 3.1, and appendix B).

In the order that data flows:

    editing       Finds what an editor did: `bars`, `fades` and `cuts`. `data.picture` reads the video without it.
    detector      A network that proposes boxes in each frame. It stands in for the paper's region proposal network.
    detections    Keeps the likely proposals, and cuts a crop for each: `Detections`.
    tracking      Links detections into tracks, by overlap (eq. 1) and then also by attributes (eq. 2 and 3).
    observation   Fills each track's gaps, restores what `occlusion` hid, and samples its crops: an `Observation`.
    backbones, resnet   Turn pixels into the visual feature f^v.
    features      The paper's motion and collision features, from windows of boxes.
    kinematics    The default ones, from velocities on the ground plane of a `camera`.

`boxes` has the geometry that all share, `augmentation` varies the training data, and `domain` notices a video that
is unlike it. Nothing here reads a file or knows a concept: `dcl_jax.encoder` feeds in the frames, and the attributes
that eq. 3 compares.
"""

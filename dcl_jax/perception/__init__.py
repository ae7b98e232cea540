"""A video's frames in; object tracks and their features out (the paper's section 3.1, and appendix B).

In the order that data flows:

    editing       Finds what an editor did: `bars`, `panels`, `fades` and `cuts`. `data.picture` undoes it.
    scales        Chooses the size at which to read it.
    detector      A network that proposes boxes in each frame. It stands in for the paper's region proposal network.
    detections    Keeps the likely proposals, and cuts a crop for each: `Detections`.
    following     Follows an object that the detector does not know, by its pixels. `color_names` names its colour.
    tracking      Links detections into tracks, by overlap (eq. 1) and then also by attributes (eq. 2 and 3).
    identity      Drops the tracks of overlays, and joins those of an object that comes back.
    observation   Fills each track's gaps, restores what `occlusion` hid, and samples its crops: an `Observation`.
    camera_motion, ground_plane   Measure the camera from the video: how it moves, and how it looks at the floor.
    backbones, resnet   Turn pixels into the visual feature f^v.
    regions       Does so once and for all with a frozen ResNet, for each object and each close pair.
    features      The paper's motion and collision features, from windows of boxes.
    kinematics    The default ones, from velocities on the ground plane of a `camera`.

`boxes` has the geometry that all share, `augmentation` varies the training data, and `domain` notices a video that
is unlike it. A model for any camera judges a video by the `evidence` of its tracks instead. Nothing here reads a file
or knows a concept: `dcl_jax.encoding` feeds in the frames, and the attributes that eq. 3 compares.
"""

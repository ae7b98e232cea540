"""A video file in; its `EncodedVideo` out, or the reason for refusing it.

It stands above both `perception` and `concepts`, since the two take turns: eq. 3 links detections by the attributes
that the concept learner gives them.

    settings        What a model stores of all this.
    encoder         Runs the trained networks, one step at a time. `stitching` lets them read a video of any length.
    named_objects   Finds the objects that a user names, with an `open_vocabulary` detector on key frames.
    reading         Puts the steps together for a user's file, and judges the result.
"""

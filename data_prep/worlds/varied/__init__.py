"""A seed in; videos of colliding objects under any camera, with their boxes and questions, out.

The packaged weights learn from it. `generate` draws all of this anew for each video:

    staging            the camera, the frame rate, the cushions, the bodies and their motion
    paints             the bodies' colours and finishes, a few of which no concept names
    surfaces           the floor or table, and what lies round it
    render, shading    the lights, and from all the above the frames
    clutter            what is no object: captions, score boards, logos and arms
    faults             a swaying camera, tinted light, blur, noise and dithering

A share of the videos is staged and rendered by the `clevrer` world, whose questions all of them get.
"""

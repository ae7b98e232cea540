"""A seed in; videos of colliding objects, with annotations and questions like CLEVRER's, out.

`generate` runs the steps for each video:

    staging, simulation    place the bodies and simulate them; `world` adds the run without each, to make a `World`
    render, shading        World -> frames and masks
    records                World -> CLEVRER's annotation, and the future and counterfactual truth that it withholds
    questions              World -> `descriptive` and `multiple_choice` questions, answered by `ground_truth`

Only the rendering needs JAX.
"""

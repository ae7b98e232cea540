"""Trains DCL as section 3.2 of the paper does: videos with questions and answers in, a model and its scores out.

`stages.py` has `train`, and the list that gives the stages' order. Each stage has a file, with its task and its data:

    parser.py                   text to programs, from a few annotated programs
    detector.py                 frames to boxes, from the data set's boxes in the windows that windows.py cuts
    stage1_concepts.py          concepts from answers, on tracks that are linked by overlap
    stage2_refined_concepts.py  the same, on tracks that are linked again with the learned attributes
    stage3_dynamics.py          PropNet, on those tracks
    stage4_all_questions.py     concepts from every answer, through the scenes that PropNet predicts
    physics.py                  the network of the route `learned`, on the tracks that physics_worlds.py generates

A stage takes a `Run` (run.py), and leaves its weights there for the next. Before the stages, plan.py checks the config
(its sections are in settings.py), and data.py reads the data set into a `Split` (split.py) for each of its splits.
After them, results.py scores the model. Two files add to the concepts' loss: oracle.py when labels may be used, and
new_concepts.py when a trained model learns more concepts.
"""

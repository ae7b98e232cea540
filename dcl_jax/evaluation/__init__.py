"""Scores a model: labelled questions or expressions in, the paper's tables out.

`questions` and `expressions` are the two public functions, from files to results. `scoring` answers parsed questions
on encoded videos, for `questions` and for the end of training. The measures are in `accuracies` (table 1), `perception`
(tables 2 and 10) and `rollouts`. `mistakes` lists the wrong answers for a report.
"""

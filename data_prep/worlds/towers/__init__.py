"""A seed in; videos of block towers that stand or fall, as in DCL's section 4.5, out.

`physics` simulates a tower, `render` draws it, and `generate` asks the questions and writes CLEVRER's layout.
"""

"""Results for people to read: a reply or an encoded video in; text, an HTML page or a drawn video out.

`printing` is the commands' text. `answer` is the page of `ask --report`. It shows a `timeline` of the video and of any
predicted run, drawn by `overlay`, with the program's `steps` and the graph of `causes`.
"""

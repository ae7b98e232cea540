"""A command's results in; text for a terminal, and HTML pages that need no network, out.

`sections` holds tables in a form that both can show. `page` fills a model's Jinja template, inside the frame in
`templates/`, and gives a `Report`; `media` encodes the images and videos that a page embeds. `mistakes` is the one page
that both models share: an evaluation's tables, and its errors.
"""

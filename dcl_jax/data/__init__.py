"""CLEVRER's file formats and DCL's own. Paths enter; checked questions, scenes, boxes and vocabularies leave.

Each JSON format is a pydantic model beside its reader, and bad input raises an InputError that names the place.

- `questions` holds the types. `question_files` reads CLEVRER's JSON, or through `question_table` a table, and
  `spellings` their answers. `parsed_programs` replaces their programs, and `submissions` writes answers for the server.
- `scenes` reads an annotation into a `Scene`, `proposals` reads masks into boxes, and `expressions` reads the labels
  for grounding and retrieval. `box_files` reads users' own boxes, and `given_boxes` fits them to their video.
- `concepts` reads a vocabulary, and `resnet_weights` a pretrained backbone.
- `layout` knows CLEVRER's file names. With it, `inspection` finds each video's files and checks them.
- `picture` reads a video without its bars, panels, titles and fades.
"""

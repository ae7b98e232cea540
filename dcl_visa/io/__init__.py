"""Paths enter; text, tables, video frames, cached arrays and model folders leave. It knows neither model.

- `files` reads text and JSON, writes atomically, and hashes. Through `archives`, a path may lead into a zip.
- `schema` checks JSON against pydantic models, and `tables` reads CSV or, through `workbooks`, .xlsx.
  `problems` words their errors, and gathers them in one report.
- `catalog` finds a video's files by its id. `decoding` decodes a video, and `video` resamples it for a model.
  `truncation` finds files that are cut short, and `display` and `color` make the picture that a player shows.
- `cache` keeps computed arrays, and `spool` one that is too large for memory.
- `export` writes and reads a model's folder, whose format `versions` checks.
- `hub` fetches a pretrained model's files, and `buckets` keeps local copies of data under gs://.
  `streaming` reads and writes cached arrays there.
"""

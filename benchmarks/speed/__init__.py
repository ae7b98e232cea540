"""Four commands: the speed table (`__main__`), another commit beside this one (`against`, with its `probes`), an
accelerator's check (`numerics`) and estimates for TPUs (`tpu`).

table.py gathers its rows from executor.py, video.py, visa.py and training.py, which time their work with measuring.py,
each in a new process (children.py). examples.py gives every training stage a made-up batch, so that no data is read.
"""

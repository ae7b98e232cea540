"""The training loop that both models share: a `Task` and its records in; weights, checkpoints and logs out.

A run lives in one folder, which `workdir.run_once` opens. For each stage, a model describes what it learns as a
`task.Task` and how as a `schedule.Schedule`, and calls `trainer.fit`. There, data flows in this order:

- `input_pipeline` turns a TFDS builder into records, and records into batches. `beam` can prepare the records on a
  cluster, and `preprocessing` caches slow work on each of them.
- `step` computes a batch's gradient and applies it. `precision` and `rematerialization` save memory in that step.
- `writers` logs the metrics, `timing` measures the steps, and `checkpoints` saves the state.

`inference` then runs the trained weights over held-out examples. Beneath all of these, `parallel` spreads a batch over
the devices, and `hosts` lets the processes of one run exchange values. Results depend on neither count.
"""

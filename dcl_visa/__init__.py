"""What DCL and VISA share. It knows neither model, and users reach it only through `dcl_jax` and `visa_jax`.

A command starts in `cli`, which applies `runtime`'s process-wide settings and turns `errors` into exit statuses.
`config` loads an experiment's ConfigDict, and `settings` turns its sections into checked dataclasses. From there:

    io/         files, videos, tables, caches and stored models, in and out
    training/   a task and a schedule in; trained weights, checkpoints and metrics out
    reports/    results in; tables and self-contained HTML pages out

`padding` pads arrays so that compiled code sees few shapes, and `extras` imports the optional libraries.
"""

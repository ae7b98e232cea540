"""A whole run of the toy task, shaped like a real one: a cache, two stages and an evaluation.

As a script, it takes a workdir, a cache folder, and the seconds that each example takes.
"""

import dataclasses
import json
import sys
import time

from ml_collections import ConfigDict
from toy_task import RECORDS, SCHEDULE, ToyTask

from dcl_visa.cli import run_command
from dcl_visa.io import export
from dcl_visa.io.export import MODEL
from dcl_visa.training import hosts, parallel
from dcl_visa.training.inference import predict_all
from dcl_visa.training.preprocessing import materialize
from dcl_visa.training.trainer import fit
from dcl_visa.training.workdir import run_once

STAGES, HELD_OUT = ("first", "second"), 13


def run(workdir, cache, pause=0.0, **changes):
    schedule, read, computed, logged = dataclasses.replace(SCHEDULE, **changes), [], [], []

    class Slow(ToyTask):
        def example(self, record, rng):
            time.sleep(pause)
            read.append(record)
            return super().example(record, rng)

    def compute(index):
        time.sleep(4 * pause)
        computed.append(index)
        return RECORDS[index]

    def predict(params, batch):
        return batch["x"] @ params["layer"]["kernel"]

    def work(folder):
        source, params = materialize(range(len(RECORDS)), compute, cache, "toy", "records"), None
        for stage in STAGES:
            params = fit(
                Slow(), source, schedule, workdir=folder, stage=stage, seed=0, params=params, on_metrics=logged.append
            )
        hosts.on_lead(lambda: export.save_model(folder / MODEL, kind="toy", config={}, metadata={}, params=params))
        indices = hosts.share(range(HELD_OUT))
        found = [float(row[0]) for row in predict_all(predict, params, [RECORDS[index] for index in indices], 4)]
        return {"predictions": hosts.gather(dict(zip(map(str, indices), found, strict=True)))}

    parallel.join_hosts()
    results = run_once(workdir, ConfigDict(vars(schedule)), work)
    return results | {"read": len(read), "computed": len(computed), "callbacks": hosts.gather(len(logged))}


if __name__ == "__main__":
    workdir, cache, pause = sys.argv[1:]
    sys.exit(run_command(lambda: print(json.dumps(run(workdir, cache, float(pause))))))

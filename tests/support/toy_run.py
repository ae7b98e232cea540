"""A whole run of the toy task, shaped like a real one: a cache, two stages and an evaluation.

As a script, it takes a workdir, a cache folder, the seconds that each example takes, and a folder for gs://.
"""

import dataclasses
import json
import pathlib
import sys
import time

from fake_bucket import install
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
    schedule, read, computed = dataclasses.replace(SCHEDULE, **changes), [], []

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
            params = fit(Slow(), source, schedule, workdir=folder, stage=stage, seed=0, params=params)
        hosts.on_lead(lambda: export.save_model(folder / MODEL, kind="toy", config={}, metadata={}, params=params))
        own = hosts.share(range(HELD_OUT))
        found = [float(row[0]) for row in predict_all(predict, params, [RECORDS[index] for index in own], 4)]
        return {"predictions": hosts.gather(dict(zip(map(str, own), found, strict=True)))}

    parallel.join_hosts()
    return run_once(workdir, ConfigDict(vars(schedule)), work) | {"read": len(read), "computed": len(computed)}


if __name__ == "__main__":
    workdir, cache, pause, bucket = sys.argv[1:]
    install(pathlib.Path(bucket))
    sys.exit(run_command(lambda: print(json.dumps(run(workdir, cache, float(pause))))))

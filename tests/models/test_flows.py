"""The jobs of datasets and models as flows, on a real Prefect server."""

import json
import subprocess

import pandas as pd

from tests.services import http, python

SCRIPT = """
from pathlib import Path
from flows import bandwidths, fit, ingest, sample, score

dataset = ingest("example:iris", name="flowers")
model = fit("flowers", name="m", method="gaussian", dims=2)
written = score("m", "flowers", Path("s.csv")), sample("m", 7, "d.csv"), bandwidths("m", "k.csv")
print(dataset.count, *model.classes, *written)
"""


def test_each_job_is_a_flow_that_completes(prefect_api, tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with python(
        "-c", SCRIPT, env={"PREFECT_API_URL": prefect_api}, cwd=tmp_path, **pipes
    ) as script:
        out, err = script.communicate()
    assert out.split() == ["150", "setosa", "versicolor", "virginica", "150", "7", "3"], err
    scored = pd.read_csv(tmp_path / "s.csv")
    assert (scored["predicted"] == scored["label"]).mean() > 0.9
    for job in ("ingest", "fit", "score", "sample", "bandwidths"):
        wanted = {"flows": {"name": {"any_": [f"mllkde-{job}"]}}}
        runs = json.loads(http(f"{prefect_api}/flow_runs/filter", "POST", wanted))
        assert "COMPLETED" in [run["state_type"] for run in runs]

"""The command and the flow, on a real Prefect server."""

import json
import subprocess

from storage import open_store
from tests.services import free_port, http, python, wait_until

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

SCRIPT = """
import json, sys
from flows import sweep
from flows.jobs.sweep import compute, dispatch
from storage.location import PassingFault

settings = dict(methods="gaussian", dims=[2, "all"], store=sys.argv[1])
faults = [PassingFault("A hiccup.")]

def flaky(*arguments):
    if faults:
        raise faults.pop()
    return compute.compute_cells(*arguments)

dispatch.compute_cells = flaky
done = sweep("example:iris", **settings)
compute.class_entropy = None
crashed = sweep("example:iris", seed=1, return_state=True, **settings)
schema = sweep.parameters.model_dump_for_openapi()
failure = [crashed.name, crashed.message, str(crashed.state_details.flow_run_id)]
print(json.dumps([done.results["status"].to_pylist(), *failure, schema]))
"""


def stages(api, flow_run):
    wanted = {"flow_runs": {"id": {"any_": [flow_run]}}, "sort": "EXPECTED_START_TIME_ASC"}
    return json.loads(http(f"{api}/task_runs/filter", "POST", wanted))


def test_a_command_appears_with_its_stages(prefect_api, tmp_path):
    command = ("sweep", "example:iris", "--methods", "gaussian", "--format", "json")
    settings = {"PREFECT_API_URL": prefect_api, "MLLKDE_STORE": str(tmp_path)}
    with python("-m", "flows.cli", *command, env=settings, **PIPES) as process:
        out, err = process.communicate()
    assert process.returncode == 0, err
    assert [record["status"] for record in json.loads(out)] == ["ok"] * 3
    assert err.count("3 cells computed") == 1
    (flow_run,) = open_store(tmp_path).runs()["flow_run"]
    assert json.loads(http(f"{prefect_api}/flow_runs/{flow_run}"))["state_type"] == "COMPLETED"
    wait_until(lambda: "Compute 3 cells" in [run["name"] for run in stages(prefect_api, flow_run)])


def test_the_flow_retries_passing_faults_and_fails_when_cells_crash(prefect_api, tmp_path):
    with python("-c", SCRIPT, tmp_path, env={"PREFECT_API_URL": prefect_api}, **PIPES) as process:
        out, err = process.communicate()
    assert process.returncode == 0, err
    statuses, state, message, flow_run, schema = json.loads(out)
    assert statuses == ["ok"] * 6 and "A hiccup" in err
    assert state == "Failed" and "6 of 6 cells crashed" in message
    wanted = {
        "flow_runs": {"id": {"any_": [flow_run]}},
        "artifacts": {"key": {"like_": "entropies"}},
    }
    (table,) = json.loads(http(f"{prefect_api}/artifacts/filter", "POST", wanted))
    assert [row["status"] for row in json.loads(table["data"])] == ["failed"] * 6
    assert schema["required"] == ["data"]
    assert schema["properties"]["protocol"]["enum"] == ["held-out", "loo"]
    assert all(parameter["description"] for parameter in schema["properties"].values())


def test_a_schedule_can_be_made_before_any_worker_runs(prefect_api, tmp_path):
    (tmp_path / "iris.toml").write_text('data = "example:iris"\nmethods = "lcv"')
    command = ("-m", "flows.cli", "schedule", "iris.toml", "--every", "1d", "--pool", "lab")
    with python(*command, env={"PREFECT_API_URL": prefect_api}, cwd=tmp_path, **PIPES) as process:
        _, err = process.communicate()
    assert process.returncode == 0 and "mllkde worker --pool lab" in err, err
    made = json.loads(http(f"{prefect_api}/deployments/name/mllkde-sweep/iris"))
    assert made["work_pool_name"] == "lab"
    assert made["parameters"]["store"] == str(tmp_path / "mllkde-store")


def test_an_unreachable_api_is_one_line(tmp_path):
    settings = {"PREFECT_API_URL": f"http://me:hunter2@127.0.0.1:{free_port()}/api"}
    command = ("-m", "flows.cli", "sweep", "example:iris")
    with python(*command, env=settings, cwd=tmp_path, **PIPES) as process:
        _, err = process.communicate()
    assert process.returncode == 2 and len(err.splitlines()) == 1, err
    assert "No Prefect API" in err and "hunter2" not in err
    assert list(tmp_path.iterdir()) == []

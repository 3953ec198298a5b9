"""The files in deploy/. No container engine is needed: each service's command runs on a host."""

import base64
import json
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.flows.samples import assert_same_numbers, blobs, saved
from tests.needs import program
from tests.ops.hosts import network
from tests.services import ROOT

# What the image `postgres` does with its variables.
POSTGRES = """
install -d -o postgres -m 700 "$PGDATA" /run/postgresql
exec setpriv --reuid postgres --regid postgres --clear-groups bash -ec '
    cd /
    initdb --no-sync -U "$POSTGRES_USER" -A scram-sha-256 --pwfile <(echo "$POSTGRES_PASSWORD")
    echo "host all all all scram-sha-256" >> "$PGDATA/pg_hba.conf"
    echo "create database $POSTGRES_USER" | postgres --single postgres
    exec postgres -h "*"'
"""
# Prints how each of our own servers answers a client that has no password or certificate.
KNOCK = """
import http.client, socket, ssl, sys

def status(host, port, path):
    connection = http.client.HTTPConnection(host, port)
    connection.request("GET", path)
    return connection.getresponse().status

def handshake(host, port):
    context = ssl._create_unverified_context()
    context.maximum_version = ssl.TLSVersion.TLSv1_2  # Here the handshake itself is refused.
    context.set_alpn_protocols(["h2"])
    try:
        context.wrap_socket(socket.create_connection((host, port))).close()
    except ssl.SSLError as error:
        return "no TLS" if "VERSION" in str(error) else "needs a certificate"
    except ConnectionResetError:
        return "needs a certificate"
    return "open"

for host, port, path in (argument.split(",") for argument in sys.argv[1:]):
    print(status(host, int(port), path) if path else handshake(host, int(port)))
"""


@pytest.fixture(scope="module")
def deploy(tmp_path_factory):
    """A copy of the folder, with new secrets."""
    program("openssl")
    folder = tmp_path_factory.mktemp("deployment") / "deploy"
    private = shutil.ignore_patterns(".env", "secrets", "data")
    shutil.copytree(ROOT / "deploy", folder, ignore=private)
    subprocess.run([folder / "make-secrets"], check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def services(deploy):
    done = compose_config(deploy)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


@pytest.fixture(scope="module")
def hosts(deploy, services):
    """Every service of the Compose file, healthy, and a host of someone else's."""
    for name in ("weed", "initdb", "wget"):
        program(name)
    roles = {
        name + f"-{copy}" * (copies > 1): service
        for name, service in services.items()
        for copies in [service.get("deploy", {}).get("replicas", 1)]
        for copy in range(copies)
    }
    with network([*roles, "stranger"], deploy) as hosts:
        waiting = sorted(roles, key=lambda name: len(roles[name].get("depends_on", {})))
        for name in waiting:
            for needed, how in roles[name].get("depends_on", {}).items():
                if how["condition"] == "service_healthy":
                    hosts[needed].wait_for(*services[needed]["healthcheck"]["test"][1:])
            start(hosts[name], roles[name], deploy)
        yield hosts


def compose_config(folder):
    command = [program("docker-compose"), "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def command_of(service):
    return (service.get("entrypoint") or []) + (service.get("command") or [])


def start(host, service, deploy):
    if service["image"] == "mllkde":
        image = dict(re.findall(r"^ENV (\w+)=(.*)", (deploy / "Dockerfile").read_text(), re.M))
        del image["PATH"], image["NUMBA_CACHE_DIR"]  # This Python, with its compiled kernels.
        host.environment |= image
        host.run("mkdir", image["HOME"])
    host.environment |= service["environment"]
    for secret in service.get("secrets", []):
        host.run("install", "-D", f"secrets/{secret['source']}", f"/run/secrets/{secret['source']}")
    for volume in service.get("volumes", []):
        host.run("mkdir", "-p", volume["target"])
        if volume["type"] == "bind":
            host.run("mount", "--bind", "-o", "ro", volume["source"], volume["target"])
    host.start(*command_of(service) or ["bash", "-ec", POSTGRES])


def test_a_blockwise_sweep_on_separate_hosts_gives_the_local_numbers(hosts, deploy, mllkde):
    data = saved(blobs([500, 200]), deploy / "data" / "rows.csv")
    settings = ["--label", "label", "--methods", "lcv", "--protocol", "loo", "--format", "json"]
    driver, workers = hosts["prefect-worker"], [hosts["dask-worker-0"], hosts["dask-worker-1"]]
    for worker in workers:
        worker.wait_for("grep", "-q", "Registered to", worker.log)
    driver.wait_for("grep", "-q", "started", driver.log)

    done = driver.run("mllkde", "sweep", "/srv/data/rows.csv", *settings, "--block-rows", 128)

    assert_same_numbers(json.loads(done.stdout), mllkde("sweep", data, *settings).json())
    count = "lambda dask_worker: dask_worker.state.executed_count"
    script = f"""if True:
        import distributed, os
        with distributed.Client(os.environ["MLLKDE_SCHEDULER"]) as client:
            print(*client.run({count}).values())"""
    executed = driver.run("python", "-c", script).stdout.split()
    assert len(executed) == 2 and min(map(int, executed)) > 0
    postgres = hosts["postgres"]
    query = "select r.name, r.state_name, d.name from flow_run r join deployment d"
    login = "postgresql://{POSTGRES_USER}:{POSTGRES_PASSWORD}@postgres".format(
        **postgres.environment
    )
    stored = postgres.run("psql", login, "-Atc", f"{query} on d.id = r.deployment_id").stdout
    assert stored == "sweep rows.csv|Completed|on-demand\n"


def test_every_open_port_asks_who_is_there(hosts, services):
    for name in ("dask-worker-0", "dask-worker-1"):
        hosts[name].wait_for("grep", "-q", "Registered to", hosts[name].log)
    http = {
        ("prefect-server", 4200): ("/api/admin/settings", "401"),
        ("dask-scheduler", 8787): ("/status", "401"),
        ("s3", 8333): ("/mllkde", "403"),
    }
    ports = {(name, port) for name, host in hosts.items() for port in host.open_ports()}
    assert ports > {*http, ("dask-scheduler", 8786), ("postgres", 5432)}
    expected = dict.fromkeys(ports - {("postgres", 5432)}, ("", "needs a certificate")) | http
    knocks = [f"{name},{port},{path}" for (name, port), (path, _) in expected.items()]
    stranger = hosts["stranger"]

    answers = stranger.run("python", "-c", KNOCK, *knocks).stdout.splitlines()

    assert dict(zip(expected, answers, strict=True)) == {k: v for k, (_, v) in expected.items()}
    database = stranger.run("psql", "-w", "postgresql://prefect@postgres", check=False)
    assert "no password supplied" in database.stderr
    password = services["dask-scheduler"]["environment"]["MLLKDE_DASHBOARD_AUTH"]
    page = stranger.run("wget", "-qO-", f"http://{password}@dask-scheduler:8787/status").stdout
    assert "Bokeh" in page
    published = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in published} == {"127.0.0.1"}


def test_secrets_are_private_kept_and_required(deploy, tmp_path):
    files = [deploy / ".env", deploy / "secrets" / "dask.pem"]
    before = [file.read_text() for file in files]
    subprocess.run([deploy / "make-secrets"], check=True, capture_output=True)
    assert [file.read_text() for file in files] == before
    assert [(deploy / name).stat().st_mode & 0o77 for name in (".env", "secrets")] == [0, 0]
    shutil.copy(deploy / "compose.yaml", tmp_path)
    assert "run deploy/make-secrets" in compose_config(tmp_path).stderr


def test_kubernetes_is_valid_and_runs_what_compose_runs(deploy, services):
    rendered = subprocess.run(
        [program("kubectl"), "kustomize", deploy], capture_output=True, text=True, check=True
    ).stdout
    (deploy / "rendered.yaml").write_text(rendered)
    validate = [sys.executable, "-m", "kubernetes_validate", "--strict", deploy / "rendered.yaml"]
    subprocess.run(validate, check=True)
    objects = list(yaml.safe_load_all(rendered))
    values = {found["metadata"]["name"]: found["data"] for found in objects if "data" in found}
    pods = {
        found["metadata"]["name"]: found["spec"]["template"]["spec"]
        for found in objects
        if found["kind"] in ("Deployment", "StatefulSet")
    }
    assert pods.keys() == services.keys()
    for name, pod in pods.items():
        (container,) = pod["containers"]
        environment = environment_of(container, values)
        if name == "prefect-server":
            del environment["POSTGRES_PASSWORD"]  # It only fills in the database's address.
        assert container.get("command", []) == command_of(services[name])
        assert environment == services[name]["environment"]
        if probe := container.get("readinessProbe", {}).get("exec"):
            assert probe["command"] == services[name]["healthcheck"]["test"][1:]
        mounts = {mount["mountPath"] for mount in container["volumeMounts"]}
        assert mounts >= {value for value in environment.values() if "/run/secrets/" in value}
        assert pod["securityContext"]["runAsNonRoot"]
    assert not any("type" in found["spec"] for found in objects if found["kind"] == "Service")


def environment_of(container, values):
    """As Kubernetes puts it together."""
    found = {}
    for source in container.get("envFrom", []):
        found |= values[source["configMapRef"]["name"]]
    for variable in container["env"]:
        if secret := variable.get("valueFrom", {}).get("secretKeyRef"):
            value = base64.b64decode(values[secret["name"]][secret["key"]]).decode()
        else:
            value = re.sub(r"\$\((\w+)\)", lambda name: found[name[1]], variable["value"])
        found[variable["name"]] = value
    return found

"""deploy/slurm.toml on a real SLURM of one node."""

import json
import re
import signal
import subprocess

import psutil
import pytest

from tests.flows.samples import assert_same_numbers, blobs, saved
from tests.needs import program
from tests.ops.hosts import network
from tests.services import ROOT, wait_until

# The node claims more than it has, so that the file's jobs fit on any machine.
SLURM_CONF = """
ClusterName=test
SlurmctldHost=node
SlurmUser=root
StateSaveLocation=/var/lib/slurm-state
SlurmdSpoolDir=/var/lib/slurm-spool
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=node CPUs=16 RealMemory=64000
PartitionName=normal Nodes=node Default=YES
"""
SETTINGS = ["--label", "label", "--methods", "lcv", "--protocol", "loo", "--format", "json"]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    for name in ("munged", "slurmctld", "slurmd", "sbatch"):
        program(name)
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(SLURM_CONF)
    saved(blobs([400, 300, 200]), folder / "rows.csv")
    with network(["node"], folder) as hosts:
        node = hosts["node"]
        node.environment |= {"SLURM_CONF": str(folder / "slurm.conf"), "HOME": str(folder)}
        node.run("mkdir", "/run/munge", "/var/lib/munge", "/var/lib/slurm-state")
        node.run("mungekey", "--keyfile=/var/lib/munge/key")
        node.start("munged", "--foreground", "--key-file=/var/lib/munge/key", "--force")
        node.wait_for("munge", "--no-input")
        node.start("slurmctld", "-D")
        node.start("slurmd", "-D")
        node.wait_for("sh", "-c", "sinfo | grep -q idle")
        yield node


def cluster_file(node, *lines):
    """The file in deploy/, for one worker."""
    text = (ROOT / "deploy" / "slurm.toml").read_text().replace("workers = 4", "workers = 1")
    (node.log.parent / "cluster.toml").write_text("\n".join([text, 'interface = "eth0"', *lines]))
    return "--cluster", "cluster.toml"


def jobs(node, state):
    return node.run("squeue", "--noheader", "--format=%i", f"--states={state}").stdout.split()


def test_a_sweep_waits_for_its_job_and_outlives_it(node, mllkde):
    folder = node.log.parent
    node.run("scontrol", "update", "PartitionName=normal", "State=DOWN")
    command = ("mllkde", "sweep", "rows.csv", *SETTINGS, *cluster_file(node), "--block-rows", 128)
    driver = node.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    (first,) = wait_until(lambda: jobs(node, "PENDING"), "a queued job", pause=0.3)
    script = node.run("scontrol", "write", "batch_script", first, "-").stdout
    key = folder / re.search(r"--tls-key (\S+)", script)[1]
    assert "tls://" in script and "PRIVATE KEY" in key.read_text()
    assert key.parent.stat().st_mode & 0o77 == 0

    node.run("scontrol", "update", "PartitionName=normal", "State=UP")
    wait_until(lambda: any(folder.glob("mllkde-store/work/*/*")), "the worker's first block")
    assert len(node.open_ports() - {6817, 6818}) == 3  # Scheduler, nanny, worker: no dashboards.
    node.run("scancel", first)  # The signals that end a job at its walltime.
    out, err = driver.communicate()

    assert driver.returncode == 0, err
    assert f"job {first} has ended; submitting another" in err
    assert_same_numbers(json.loads(out), mllkde("sweep", folder / "rows.csv", *SETTINGS).json())
    wait_until(lambda: not jobs(node, "PENDING,RUNNING"), "the jobs to end", pause=0.3)
    assert not key.parent.exists()


def test_ctrl_c_withdraws_queued_jobs(node):
    held = cluster_file(node, 'job_extra_directives = ["--hold"]')
    command = ("mllkde", "sweep", "rows.csv", *SETTINGS, "--store", "other", *held)
    driver = node.start(*command, stderr=subprocess.PIPE)
    assert "Waiting for SLURM" in driver.stderr.readline() and jobs(node, "PENDING")
    psutil.Process(driver.pid).children()[0].send_signal(signal.SIGINT)
    assert driver.wait() == 130
    assert not jobs(node, "PENDING")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('queue = "nowhere"', "invalid partition"),
        ('job_script_prologue = ["exit 1"]', "ended before its worker came; see its log"),
    ],
)
def test_jobs_that_cannot_start_end_the_run(node, line, complaint):
    command = ("mllkde", "sweep", "rows.csv", *SETTINGS, "--store", "other")
    refused = node.run(*command, *cluster_file(node, line), check=False)
    assert refused.returncode == 2 and "Traceback" not in refused.stderr, refused.stderr
    assert complaint in refused.stderr.splitlines()[-1]

"""`--cluster FILE`, and `--scheduler` with Dask's TLS settings."""

from pathlib import Path

import dask
import pytest
from distributed import LocalCluster, Security

from tests.flows.samples import assert_same_numbers

SWEEP = ("sweep", "example:iris", "--methods", "gaussian", "--format", "json")


def test_a_spec_names_a_cluster_file_beside_it(mllkde):
    Path("specs").mkdir()
    Path("specs/sweep.toml").write_text('cluster = "local.toml"')
    Path("specs/local.toml").write_text('class = "LocalCluster"\nworkers = 1\nmemory_limit = "2GB"')
    on_cluster = mllkde(*SWEEP, "--spec", "specs/sweep.toml", "--store", "other").json()
    assert_same_numbers(on_cluster, mllkde(*SWEEP).json())


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "Cannot read cluster.toml"),
        ("class: SLURMCluster", "not valid TOML"),
        ("cores = 2", "must name a Dask cluster class"),
        ('class = "no_such_module.Cluster"', "needs the module no_such_module"),
        ('class = "pathlib.Path"', "not a Dask cluster class"),
        ('class = "LocalCluster"\nworkers = 0', "above 0"),
        ('class = "PBSCluster"', "needs qsub"),
        ('class = "dask_jobqueue.local.LocalCluster"\ncores = 1', "cores and memory"),
        ('class = "dask_jobqueue.local.LocalCluster"\ncorse = 1', "'corse'"),
    ],
)
def test_a_bad_cluster_file_is_one_line(mllkde, monkeypatch, tmp_path, content, complaint):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    if content:
        Path("cluster.toml").write_text(content)
    refused = mllkde(*SWEEP, "--cluster", "cluster.toml")
    assert refused.status == 2 and len(refused.err.splitlines()) == 1
    assert complaint in refused.err
    assert not Path("mllkde-store").exists()


@pytest.fixture(scope="module")
def tls_scheduler():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(0, security=True, scheduler_kwargs={"dashboard": False}, **local) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize(
    ("scheme", "certificate", "complaint"),
    [
        ("tls", None, "needs a certificate"),
        ("tls", "missing.pem", "Cannot load the certificate"),
        ("tls", "other.pem", "accepts this certificate"),
        ("tcp", "other.pem", "must start with tls://"),
        ("http", None, "tcp://HOST:PORT"),
    ],
)
def test_wrong_tls_settings_are_one_line(mllkde, tls_scheduler, scheme, certificate, complaint):
    other = Security.temporary()
    Path("other.pem").write_text(other.tls_client_key + other.tls_client_cert)
    settings = {"tls.ca-file": certificate, "tls.client.cert": certificate}
    settings["require-encryption"] = bool(certificate)
    with dask.config.set({f"distributed.comm.{name}": settings[name] for name in settings}):
        refused = mllkde(*SWEEP, "--scheduler", tls_scheduler.replace("tls", scheme))
    assert refused.status == 2 and complaint in refused.err
    assert not Path("mllkde-store").exists()

"""`report` and `reproduce` as flows, on a real Prefect server."""

import json
import subprocess

from tests.services import python

SCRIPT = """
import json, sys
from flows import report, reproduce

done = reproduce("bandwidths", out=sys.argv[1] + "/figures")
page = report(out=sys.argv[1] + "/page.html", return_state=True)
print(json.dumps([done.files, page.name, page.result()]))
"""


def test_both_flows_run(mllkde, prefect_api, tmp_path):
    mllkde("sweep", "example:iris", "--methods", "gaussian")
    settings = {"PREFECT_API_URL": prefect_api, "MLLKDE_STORE": str(tmp_path / "mllkde-store")}
    with python("-c", SCRIPT, tmp_path, env=settings, stdout=subprocess.PIPE) as process:
        files, state, page = json.loads(process.communicate()[0])
    assert sorted(files) == sorted(map(str, (tmp_path / "figures").iterdir())) and len(files) == 6
    assert (state, page) == ("Completed", str(tmp_path / "page.html"))
    assert "Entropies of example:iris" in (tmp_path / "page.html").read_text()

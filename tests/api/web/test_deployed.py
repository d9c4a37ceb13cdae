"""The pages as they are deployed: nginx with TLS before two API processes, Celery, Redis and PostgreSQL.

The judge is real ragas, on a simulated model. Langfuse is a stand-in behind its real SDK.
"""

import os
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from leadline.client import Client
from tests.api.web.visiting import Visiting, answer
from tests.driving import AUTH, KEY
from tests.faults.rig import Cluster
from tests.servers import free_port, need, wait_for
from tests.standins.langfuse_server import PROJECT, LangfuseServer

pytestmark = pytest.mark.slow
_CERTIFICATE = (
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem -subj /CN=proxy "
    "-addext subjectAltName=IP:127.0.0.1"
)
_NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  upstream api {{ server 127.0.0.1:{0}; server 127.0.0.1:{1}; }}
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location / {{
      proxy_pass http://api; proxy_set_header X-Forwarded-Proto $scheme; proxy_read_timeout 120;
      add_header X-Upstream $upstream_addr always;
    }}
  }}
}}
"""


class RemoteVisitor(Visiting, httpx.Client):
    pass


@contextmanager
def behind_a_proxy(folder, ports):
    """A visitor whose requests go to each of the ports in turn."""
    subprocess.run([need("openssl"), *_CERTIFICATE.split()], cwd=folder, check=True, capture_output=True)
    (folder / "nginx.conf").write_text(_NGINX.format(*ports, port=(port := free_port())))
    trusted = ssl.create_default_context(cafile=folder / "cert.pem")
    options = {"verify": trusted, "follow_redirects": True, "timeout": 120}
    with (
        subprocess.Popen([need("nginx", "/usr/sbin"), "-p", f"{folder}{os.sep}", "-c", "nginx.conf"]) as proxy,
        RemoteVisitor(base_url=f"https://127.0.0.1:{port}", **options) as visitor,
    ):
        try:
            wait_for(lambda: proxy.poll() is not None or (folder / "nginx.pid").exists(), what="nginx")
            yield visitor
        finally:
            proxy.kill()


def test_a_judged_job_from_sign_in_to_its_claims_and_traces(model, tmp_path):
    need("nginx", "/usr/sbin")
    rows = [answer(n, invented=False) | {"answer": "Returns are accepted within 30 days."} for n in range(2)]
    rows[0]["answer"] += " Every customer also gets a free bicycle."
    (machines := tmp_path / "machines").mkdir()
    with (
        LangfuseServer() as langfuse,
        Cluster(machines, {"llm": {"url": model.url}}, **langfuse.environment) as cluster,
    ):
        first = cluster.open().api
        cluster.add_worker("gpu,score,ops")
        cluster.serve()
        visitor = cluster.enter_context(behind_a_proxy(tmp_path, [first.port, cluster.api.port]))
        assert "; Secure" in visitor.sign_in().history[0].headers["set-cookie"]
        replies = [visitor.get("/jobs") for _ in range(2)]
        assert len({reply.headers["x-upstream"] for reply in replies if reply.url.path == "/jobs"}) == 2

        questions = [{"id": row["id"], "question": row["question"], "answer": "30 days"} for row in rows]
        rag = {"dataset": questions, "answers": rows, "metrics": ["citations", "faithfulness"]}
        here = f"/jobs/{Client(first.url, KEY).submit({'judge': 'llm', 'rag': rag})}"
        wait_for(lambda: visitor.read(here).select(".checks"), 300, "the verdict")
        page = wait_for(lambda: (page := visitor.read(here)).select("a[href*='/sessions/']") and page, what="its link")
        assert "judged by RAGAS" in page.select_one("#grounding").text
        assert page.select_one("a[href*='/sessions/']")["href"].startswith(f"{langfuse.origin}/project/{PROJECT}/")

        sample = visitor.read(visitor.read(f"{here}/samples?metric=faithfulness").select_one("th a")["href"])
        assert sample.select_one("mark.unsupported").text == "Every customer also gets a free bicycle"
        assert "1 of 2 supported" in sample.text and "The context holds" in sample.select_one(".findings").text
        trace = sample.select_one("a[href*='/traces/']")["href"].rpartition("/")[2]
        wait_for(lambda: langfuse.trace(trace), what="the trace that the page links to")

        form = {field["name"]: field["value"] for field in page.select("[action$=rerun] input")}
        with ThreadPoolExecutor() as clicks:
            led_to = set(clicks.map(lambda _: visitor.post(f"{here}/rerun", data=form).url.path, range(2)))
        assert len(led_to - {here}) == 1 and visitor.get("/v1/jobs", headers=AUTH).json()["total"] == 2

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
from tests.forking import Forks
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


def test_a_judged_job_and_monitor_from_sign_in_to_labels_and_test_questions(model, tmp_path):
    need("nginx", "/usr/sbin")
    rows = [answer(n, invented=False) | {"answer": "Returns are accepted within 30 days."} for n in range(2)]
    rows[0]["answer"] += " Every customer also gets a free bicycle."
    (machines := tmp_path / "machines").mkdir()
    with (
        LangfuseServer() as langfuse,
        Cluster(machines, {"llm": {"url": model.url}}, Forks, **langfuse.environment) as cluster,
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
        rag["audit"] = {"judge": "llm", "share": 1}
        here = f"/jobs/{Client(first.url, KEY).submit({'judge': 'llm', 'rag': rag})}"
        wait_for(lambda: visitor.read(here).select(".checks"), 300, "the verdict")
        page = wait_for(lambda: (page := visitor.read(here)).select("a[href*='/sessions/']") and page, what="its link")
        assert "judged by RAGAS" in page.select_one("#metrics").text
        assert page.select_one("a[href*='/sessions/']")["href"].startswith(f"{langfuse.origin}/project/{PROJECT}/")

        assert "Audit by RAGAS" in page.text and "2 of 2 counted" in page.select_one("#audit").text

        worst = visitor.read(f"{here}/samples?metric=faithfulness").select_one("th a")["href"]
        sample = visitor.read(worst)
        assert sample.find(string="The auditor’s faithfulness").find_next("dd").text == "0.500"
        assert sample.select_one("mark.unsupported").text == "Every customer also gets a free bicycle"
        assert "1 of 2 supported" in sample.text and "The context holds" in sample.select_one(".findings").text
        trace = sample.select_one("a[href*='/traces/']")["href"].rpartition("/")[2]
        wait_for(lambda: langfuse.trace(trace), what="the trace that the page links to")

        form = {field["name"]: field["value"] for field in page.select("[action$=rerun] input")}
        with ThreadPoolExecutor() as clicks:
            led_to = set(clicks.map(lambda _: visitor.post(f"{here}/rerun", data=form).url.path, range(2)))
        assert len(led_to - {here}) == 1 and visitor.get("/v1/jobs", headers=AUTH).json()["total"] == 2

        overrule_and_sum_up(visitor, here, worst)
        label_and_promote_in_production(visitor, cluster, rows)


def overrule_and_sum_up(visitor, job, sample):
    assert visitor.press(sample, "Faithful").select("#overruled")
    visitor.press(job, "Sum up again")
    page = wait_for(lambda: (page := visitor.read(job)).select(".checks") and page, 300, "the new verdict")
    first = visitor.read(page.select_one("#earlier a")["href"])
    figures = [each.select_one("#audit .figure b").text for each in (first, page)]
    assert figures == ["0.750", "1.000"] and not page.select(".uncounted")


def label_and_promote_in_production(visitor, cluster, rows):
    rules = {"answer_relevance": "off", "answer_relevance_drop": "off"}
    spec = {"name": "bot", "judge": "llm", "sample_rate": 1, "audit": {"judge": "llm", "share": 1}, "rules": rules}
    api = cluster.http.post("/v1/monitors", json=spec).raise_for_status().headers["location"]
    bad = rows[0] | {"id": "bad", "answer": "Every customer gets a free pony."}
    cluster.http.post(f"{api}/answers", json=[bad, rows[1]])
    cluster.http.post(f"{api}/evaluate")
    here = api.removeprefix("/v1")
    wait_for(lambda: "2 of 2 counted" in visitor.read(here).text, 300, "the judge and the auditor")
    answer_page = visitor.read(f"{here}/answers?fault=unfaithful").select_one("th a")["href"]
    visitor.press(answer_page, "Add it", answer="Yes, within 30 days.")
    assert visitor.get(f"{here}/questions.jsonl").json()["answer"] == "Yes, within 30 days."
    cleared = visitor.press(answer_page, "Faithful")
    assert "No fault found" in cleared.select_one(".facts").text and "overruled by a person" in cleared.text
    assert "Unfaithful" in visitor.press(answer_page, "Undo").select_one(".facts").text

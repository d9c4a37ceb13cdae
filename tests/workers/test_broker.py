"""A broker's URL, against real Redis servers."""

import subprocess
from contextlib import contextmanager, suppress

import pytest

from leadline.errors import InputError
from tests.servers import free_port, need, wait_for
from workers.celery_driver import check_broker

pytestmark = pytest.mark.slow


@contextmanager
def running(folder, *arguments):
    with subprocess.Popen(
        [need("redis-server"), *map(str, arguments)], cwd=folder, stdout=subprocess.DEVNULL
    ) as server:
        try:
            yield
        finally:
            server.kill()


def answers(url):
    with suppress(InputError):
        check_broker(url)
        return True
    return False


def test_tls_certificates_are_checked_unless_the_url_says_not_to(tmp_path):
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem -subj /CN=r"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([need("openssl"), *make.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    port = free_port()
    url = f"rediss://127.0.0.1:{port}/0"
    tls = "--bind 127.0.0.1 --port 0 --tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no"
    with running(tmp_path, *tls.split(), "--tls-port", port):
        wait_for(lambda: answers(f"{url}?ssl_cert_reqs=none"), 20, "Redis")
        assert answers(f"{url}?ssl_ca_certs={tmp_path / 'cert.pem'}")
        with pytest.raises(InputError, match="CERTIFICATE_VERIFY_FAILED"):
            check_broker(url)


def test_sentinel_finds_its_master(redis, tmp_path):
    port = free_port()
    (tmp_path / "sentinel.conf").write_text(
        f"bind 127.0.0.1\nport {port}\nsentinel monitor main 127.0.0.1 {redis.port} 1\n"
    )
    url = f"sentinel://127.0.0.1:{port}/0"
    with running(tmp_path, "sentinel.conf", "--sentinel"):
        wait_for(lambda: answers(f"{url}?master_name=main"), 20, "Sentinel")
        assert not answers(f"{url}?master_name=other")
    with pytest.raises(InputError, match="master_name=NAME"):
        check_broker(url)

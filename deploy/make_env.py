"""Writes the two files that docker-compose.yml needs: .env, with fresh secrets, and endpoints.yaml.

Usage: python3 deploy/make_env.py [FOLDER]. What is already in them is kept.
"""

import re
import secrets
import sys
from pathlib import Path

COMPOSE = Path(__file__).parent.parent / "docker-compose.yml"
ENDPOINTS = """\
# Named models, judges and RAG systems. Keep their secrets in .env, and write ${NAME} here.
# This one is the server of the `vllm` profile; jobs use it with `model: vllm`.
vllm: {url: "http://vllm:8000/v1", api_key: "${VLLM_API_KEY}", concurrency: 16}
"""


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else COMPOSE.parent
    env, endpoints = folder / ".env", folder / "endpoints.yaml"
    env.touch(mode=0o600)
    present = env.read_text()
    required = dict.fromkeys(re.findall(r"\$\{(\w+):\?", COMPOSE.read_text()))
    lines = [f"{name}={secrets.token_hex(32)}" for name in required if not re.search(rf"^{name}=", present, re.M)]
    env.write_text("\n".join([*present.splitlines(), *lines, ""]))
    if not endpoints.exists():
        endpoints.write_text(ENDPOINTS)
    print(f"Added {len(lines)} secrets to {env}.")


if __name__ == "__main__":
    main()

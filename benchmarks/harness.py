"""The CPU time of `leadline run` against NVIDIA's harness, for the same work on an instant simulated server.

    python -m benchmarks.harness NLTK_DATA [--length 32768] [--samples 10]

NLTK_DATA is a folder that holds tokenizers/punkt_tab. Both are given a server on loopback, each with a cold cache.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import BIN, run_job, timed
from tests.standins.model_server import MODEL, ModelServer

TARGET_RATIO = 10


class CountingServer(ModelServer):
    def __post_init__(self):
        super().__post_init__()
        self.usages = []

    def respond(self, call):
        response = super().respond(call)
        if "usage" in response.body:
            self.usages.append(response.body["usage"])
        return response

    def report(self, name, ran):
        sent = sum(usage["prompt_tokens"] for usage in self.usages)
        cached = sum(usage["prompt_tokens_details"]["cached_tokens"] for usage in self.usages)
        tokens = f"{sent:,} tokens sent, {sent - cached:,} computed"
        print(f"{name:9}{ran.cpu:6.1f} CPU s, {len(self.usages)} requests, {tokens}", flush=True)


def run_harness(arguments, url, model, work, *options):
    """Run NVIDIA's harness, which leaves its predictions in `work`."""
    shutil.copytree(arguments.nltk_data / "tokenizers" / "punkt_tab", work / "nltk" / "tokenizers" / "punkt_tab")
    # The harness's scorer downloads this older model unless it finds the folder, and never uses it.
    (work / "nltk" / "tokenizers" / "punkt" / "PY3").mkdir(parents=True)
    command = [
        *(BIN / "long_context_eval", "--url", f"{url}/chat/completions", "--model", model, "--tokenizer_path", model),
        *("--max_seq_length", arguments.length, "--num_samples", arguments.samples, "--result_dir", work / "results"),
    ]
    return timed([*command, *options], work, NLTK_DATA=str(work / "nltk"), HF_HUB_OFFLINE="1", API_KEY="")


def run_whole_harness(arguments, server, work):
    return run_harness(arguments, server.url, MODEL, work, "--tasks", "all", "--threads", 4)


def run_leadline(arguments, server, work):
    suite = {"suite": "v1", "lengths": [arguments.length], "samples": arguments.samples, "prefix": "in-user"}
    ran = run_job({"model": {"url": server.url}, "ruler": suite}, work)
    if (scored := json.loads(ran.output)["ruler"]["lengths"][0]["score"]["n"]) != 13 * arguments.samples:
        sys.exit(f"Leadline scored only {scored} samples")
    return ran


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nltk_data", type=Path)
    parser.add_argument("--length", type=int, default=32768)
    parser.add_argument("--samples", type=int, default=10)
    arguments = parser.parse_args()
    if not (arguments.nltk_data / "tokenizers" / "punkt_tab").is_dir():
        parser.error(
            f"no tokenizers/punkt_tab there; run: python -m nltk.downloader -d {arguments.nltk_data} punkt_tab"
        )
    seconds = []
    for name, run in (("harness", run_whole_harness), ("leadline", run_leadline)):
        with TemporaryDirectory() as folder, CountingServer() as server:
            ran = run(arguments, server, Path(folder))
            server.report(name, ran)
            if len(server.usages) < 13 * arguments.samples:
                sys.exit(f"It did not ask every sample:\n{ran.output[-2000:]}")
            seconds.append(ran.cpu)
    print(f"ratio    {seconds[0] / seconds[1]:6.1f} (target: {TARGET_RATIO})")
    return int(seconds[0] < TARGET_RATIO * seconds[1])


if __name__ == "__main__":
    sys.exit(main())

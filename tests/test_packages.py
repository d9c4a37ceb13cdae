"""The two distributions stay in step, and the light one works with only what it requires."""

import json
import os
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import leadline
from leadline.extras import EXTRAS
from tests.driving import RECORDED

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent
WHOLE, CORE = (tomllib.loads((ROOT / at / "pyproject.toml").read_text())["project"] for at in (".", "packages/core"))
OPTIONAL = {name: lines for name, lines in CORE["optional-dependencies"].items() if name != "all"}
SERVICE_ONLY = {"celery", "fastapi", "prometheus-client", "python-multipart", "uvicorn"}


def by_name(lines):
    return {canonicalize_name(requirement.name): requirement for requirement in map(Requirement, lines)}


def test_each_dependency_of_the_whole_is_in_the_core_an_extra_or_the_service():
    whole = by_name(WHOLE["dependencies"])
    required, optional = by_name(CORE["dependencies"]), by_name(line for lines in OPTIONAL.values() for line in lines)
    assert set(whole) == {*required, *optional, *SERVICE_ONLY}, "list it in packages/core/pyproject.toml too"
    assert optional == {name: whole[name] for name in optional}
    for name, requirement in required.items():
        assert {bound.operator for bound in requirement.specifier} <= {">="}, name
        assert all(bound.version in requirement.specifier for bound in whole[name].specifier), name
    assert WHOLE["version"] == CORE["version"] == leadline.__version__
    assert (WHOLE["scripts"], WHOLE["requires-python"]) == (CORE["scripts"], CORE["requires-python"])


def test_each_extra_brings_the_modules_that_it_is_named_for():
    assert set(EXTRAS) == set(OPTIONAL) == Requirement(*CORE["optional-dependencies"]["all"]).extras
    providers = packages_distributions()
    for name, extra in EXTRAS.items():
        for module in extra.modules:
            assert {*map(canonicalize_name, providers[module])} & {*by_name(OPTIONAL[name])}, module


def modules_beyond_the_core():
    brought, waiting = {"leadline"}, [*CORE["dependencies"]]
    while waiting:
        requirement = Requirement(waiting.pop())
        name = canonicalize_name(requirement.name)
        if name not in brought and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
            brought.add(name)
            waiting += requires(name) or []
    providers = packages_distributions().items()
    beyond = {module for module, names in providers if brought.isdisjoint(map(canonicalize_name, names))}
    return sorted(beyond - sys.stdlib_module_names)


# Runs each command in one process, in which no other installed package can be imported.
_CORE_ALONE = """
import contextlib, io, json, sys
beyond, commands = json.loads(sys.argv[1])
sys.modules.update(dict.fromkeys(set(beyond) - set(sys.modules)))
import leadline
assert not {"pydantic", "httpx", "numpy"} & set(sys.modules), "`import leadline` must stay quick"
from leadline.cli.main import main
for name in leadline.__all__:
    getattr(leadline, name)
for words in commands:
    sys.argv, out = ["leadline", *words], io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(out):
        try:
            main()
        except SystemExit as stopped:
            print(json.dumps([stopped.code, out.getvalue()]), file=sys.__stdout__)
"""


@pytest.fixture
def project(tmp_path):
    """A user's project, whose own `api` and `workers` come first on the path."""
    for package in ("api", "workers"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("")
    return tmp_path


def test_the_core_alone_runs_a_job_beside_a_users_api_and_names_each_missing_extra(project, model):
    (project / "manual.pdf").write_bytes(b"%PDF-1.4")
    asked = {"model": {"url": model.url}, "context_length": "2K"}
    unanswered = {key: value for key, value in RECORDED.items() if key != "answers"}
    jobs = {
        "plain": {"rag": RECORDED},
        "judge": {"rag": RECORDED | {"metrics": ["faithfulness"]}},
        "ragas": {"rag": RECORDED | {"metrics": ["faithfulness"]}, "judge": {"url": model.url}},
        "documents": {"rag": RECORDED | {"corpus": "manual.pdf"}},
        "embeddings": asked | {"rag": unanswered},
        "ruler": asked | {"ruler": {"suite": "quick"}},
    }
    for name, job in jobs.items():
        (project / f"{name}.json").write_text(json.dumps(job))
    commands = [["--version"], ["serve"], *(["run", f"{name}.json", "--report", "report.html"] for name in jobs)]
    line = [sys.executable, "-c", _CORE_ALONE, json.dumps([modules_beyond_the_core(), commands])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(project), str(ROOT)])}
    ran = subprocess.run(line, cwd=project, env=environment, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 0, ran.stderr
    version, serve, plain, *refused = map(json.loads, ran.stdout.splitlines())
    assert version == [0, f"leadline {leadline.__version__}\n"]
    assert serve[0] == 2 and "Install the whole product" in serve[1]
    assert plain[0] == 3 and "Verdict: inconclusive" in plain[1] and "0.083" in plain[1]
    for name, (code, said) in zip(list(jobs)[1:], refused, strict=True):
        assert (code, said.count("\n")) == (2, 1), said
        assert f"pip install 'leadline-core[{name}]'" in said

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest

from .cases import CASES
from .timing import Bench


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--size", choices=("tiny", "full"), default="full")
    parser.addoption("--large", action="store_true", help="add the scale cases")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    tiny, large = metafunc.config.getoption("size") == "tiny", metafunc.config.getoption("large")
    metafunc.parametrize("name", [case.name for case in CASES if (case.in_tiny if tiny else large or not case.large)])


def pytest_benchmark_update_json(output_json: dict[str, Any]) -> None:
    """Leave out the names of the host, the folder and the branch."""
    machine = output_json["machine_info"]
    cpu = {key: machine["cpu"].get(key) for key in ("brand_raw", "count")}
    output_json["machine_info"] = {key: machine[key] for key in ("system", "machine", "python_version")} | {"cpu": cpu}
    output_json["commit_info"] = {key: output_json["commit_info"].get(key) for key in ("id", "dirty", "time")}


@pytest.fixture(scope="session")
def shared() -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def bench(request: pytest.FixtureRequest, shared: Path) -> Iterator[Bench]:
    with TemporaryDirectory() as scratch, ExitStack() as cleanup:
        yield Bench(request.config.getoption("size") == "tiny", Path(scratch), shared, cleanup)

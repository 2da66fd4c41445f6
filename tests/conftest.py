import zlib
from contextlib import contextmanager

import pytest
from hypothesis import settings
from small_partitions import small_partitions

from linmod.estimators import problem

pytest.register_assert_rewrite("helpers")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="no slow test, and one case of the rest")


def pytest_collection_modifyitems(config, items):
    """Each test keeps one case, chosen by its name, so that every kind of case has its share."""
    if config.getoption("--quick"):
        cases = {}
        for item in items:
            if not item.get_closest_marker("slow"):
                cases.setdefault(item.originalname + item.path.name, []).append(item)
        items[:] = [own[zlib.crc32(name.encode()) % len(own)] for name, own in cases.items()]


@contextmanager
def streaming(rows=16):
    """Cuts any table into small parts and tries the fast path first, as for a large one."""
    with small_partitions(rows), pytest.MonkeyPatch.context() as patch:
        patch.setattr(problem, "SMALL_CELLS", 0)
        yield


@pytest.fixture(params=["whole", "streamed"])
def either_path(request):
    if request.param == "whole":
        yield
    else:
        with streaming():
            yield


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres"])
def database(request):
    import engines  # whose drivers no other test needs

    with engines.database(request.param) as opened:
        yield opened

import subprocess
import sys

import pytest

from kneekit.cache import memory
from kneekit.errors import size_of


def test_more_studies_can_be_held_than_files_can_be_open(cache_dir):
    code = """
import resource, sys, kneekit
cache = kneekit.open_cache(sys.argv[1])
resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))
studies = dict(cache.items())
print(sum(all(volume.any() and not volume.flags.writeable for volume in s.pixels.values()) for s in studies.values()))
"""
    assert subprocess.run([sys.executable, "-c", code, cache_dir], capture_output=True, check=True).stdout == b"30\n"


@pytest.mark.parametrize(("controller", "prefix"), [("", ""), ("memory", "total_")])
def test_cached_files_in_a_cgroup_count_as_free(tmp_path, monkeypatch, controller, prefix):
    _, limit, used, rows = memory._CGROUPS[controller]
    monkeypatch.setitem(memory._CGROUPS, controller, (str(tmp_path), limit, used, rows))
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    stat = f"shmem 50\n{prefix}active_file 200\n{prefix}inactive_file 500\n"
    for name, text in {"own": f"0:{controller}:/\n", limit: "1000", used: "990", "memory.stat": stat}.items():
        (tmp_path / name).write_text(text)
    assert memory.free_memory_bytes() == 710


def test_a_size_is_given_in_a_unit_that_shows_it():
    assert list(map(size_of, [0, 99_000, 30e6, 1.24e9])) == ["0 bytes", "99 kB", "30 MB", "1.2 GB"]

import os

import psutil
import pytest

from ars.pool import machine

V1 = "4:memory:/job\n3:cpu,cpuacct:/job\n1:name=systemd:/"
RAM = psutil.virtual_memory().total


@pytest.mark.parametrize(
    ("groups", "files", "cores", "memory"),
    [
        ("", {}, 8, RAM),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 8, RAM),
        ("0::/", {"cpu.max": "250000 100000", "memory.max": "4096"}, 3, 4096),
        ("0::/", {"cpu.max": "1000 100000"}, 1, RAM),
        ("0::/", {"cpu.max": "6400000 100000"}, 8, RAM),
        ("0::/a/b:c", {"a/b:c/cpu.max": "400000 100000", "a/cpu.max": "100000 50000", "a/memory.max": "9"}, 2, 9),
        ("0::/seen/from/the/host", {"cpu.max": "200000 100000"}, 2, RAM),
        (V1, {"cpu/job/cpu.cfs_quota_us": "-1", "cpu/job/cpu.cfs_period_us": "100000"}, 8, RAM),
        (V1, {"cpu/job/cpu.cfs_quota_us": "300000", "cpu/job/cpu.cfs_period_us": "100000"}, 3, RAM),
        (V1, {"memory/job/memory.limit_in_bytes": "8192", "memory/memory.limit_in_bytes": str(2**63)}, 8, 8192),
    ],
)
def test_control_groups_limit_cores_and_memory(tmp_path, monkeypatch, groups, files, cores, memory):
    for name, text in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text and text + "\n")
    monkeypatch.setattr(machine, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    assert (machine.usable_cores(), machine.usable_memory()) == (cores, memory)

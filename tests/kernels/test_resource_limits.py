"""Threads and the budget for logs follow the affinity and the control groups, here laid out in a temporary folder."""

import os

import pytest

from numtape.runtime import capacity
from numtape_kernels import resource_limits
from numtape_kernels.cpu import pool


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Takes the text of /proc/self/cgroup, and the files under /sys/fs/cgroup. The host has 64 cores."""

    def lay_out(memberships, files):
        for name, text in {"memberships": memberships, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(resource_limits, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(resource_limits, "_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(pool, "_threads", None)
    monkeypatch.setattr(pool, "_default_threads", pool._default_threads.__wrapped__)
    monkeypatch.delenv("NUMTAPE_NUM_THREADS", raising=False)
    return lay_out


def old_quota(group, quota):
    return {f"{group}/cpu.cfs_quota_us": quota, f"{group}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("memberships", "files", "threads"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/a:b", {"pod/cpu.max": "200000 100000", "pod/a:b/cpu.max": "800000 100000"}, 2),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/1\n0::/", old_quota("cpu", "400000"), 4),
        ("1:cpu:/job", old_quota("cpu", "-1") | old_quota("cpu/job", "500000"), 5),
        ("1:cpu:/", old_quota("cpu", "-1"), 64),
    ],
)
def test_threads_follow_the_quota(container, memberships, files, threads):
    container(memberships, files)
    assert pool.num_threads() == threads


def test_without_control_groups_the_affinity_decides(container):
    assert pool.num_threads() == 64


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        ("0::/a", {"memory.max": str(2**26), "a/memory.max": "max"}),
        ("4:memory:/a", {"memory/memory.limit_in_bytes": str(2**63), "memory/a/memory.limit_in_bytes": str(2**26)}),
    ],
)
def test_logs_may_take_half_of_a_containers_memory(container, memberships, files):
    container(memberships, files)
    assert capacity.next_capacity(16, entry_bytes=2**20) == 32
    with pytest.raises(MemoryError, match="budget of 32 MiB"):
        capacity.next_capacity(32, entry_bytes=2**20)

"""The limits that the operating system sets."""

import pytest

from bitmine.runtime import ExecutionContext, system

GIB = 1 << 30


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return str(root)


def test_every_limited_ancestor_cgroup_counts(tmp_path):
    files = {"proc/self/cgroup": "0::/pod/job/task\n"}
    for group, limit in {"pod": "1000", "pod/job": "max", "pod/job/task": "5000"}.items():
        files[f"sys/fs/cgroup/{group}/memory.max"] = f"{limit}\n"
        files[f"sys/fs/cgroup/{group}/memory.current"] = "400\n"
        files[f"sys/fs/cgroup/{group}/memory.stat"] = "anon 350\ninactive_file 50\n"
    assert sorted(system.get_cgroup_available_bytes(write_files(tmp_path, files))) == [650, 4650]


@pytest.mark.parametrize(
    ("hard_limit", "throttle_limit"), [(4 * GIB, "max"), ("max", 4 * GIB), (8 * GIB, 4 * GIB)]
)
def test_page_cache_is_available_under_either_limit(tmp_path, hard_limit, throttle_limit):
    files = {
        "proc/self/cgroup": "0::/\n",
        "sys/fs/cgroup/memory.max": f"{hard_limit}\n",
        "sys/fs/cgroup/memory.high": f"{throttle_limit}\n",
        "sys/fs/cgroup/memory.current": f"{4 * GIB}\n",
        "sys/fs/cgroup/memory.stat": f"anon {GIB}\nactive_file {2 * GIB}\ninactive_file {GIB}\n",
    }
    assert list(system.get_cgroup_available_bytes(write_files(tmp_path, files))) == [3 * GIB]


def test_version_1_cgroups_inside_a_container(tmp_path):
    files = {
        "proc/self/cgroup": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "900\n",
        "sys/fs/cgroup/memory/memory.usage_in_bytes": "300\n",
        "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 100\ntotal_active_file 50\n",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "300000\n",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/cpu,cpuacct/docker/cpu.cfs_quota_us": "-1\n",
        "sys/fs/cgroup/cpu,cpuacct/docker/cpu.cfs_period_us": "100000\n",
    }
    root = write_files(tmp_path, files)
    assert list(system.get_cgroup_available_bytes(root)) == [750]
    assert system.get_cgroup_cpu_quotas(root) == [3]


def test_a_version_2_cpu_quota_is_rounded_up(tmp_path):
    files = {
        "proc/self/cgroup": "0::/pod/job\n",
        "sys/fs/cgroup/pod/cpu.max": "150000 100000\n",
        "sys/fs/cgroup/pod/job/cpu.max": "max 100000\n",
    }
    assert system.get_cgroup_cpu_quotas(write_files(tmp_path, files)) == [2]


def test_all_cores_means_the_quota(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda process_id: range(192), raising=False)
    monkeypatch.setattr(system, "get_cgroup_cpu_quotas", lambda: [8, 4])
    assert [ExecutionContext(n_jobs=n_jobs).thread_count for n_jobs in (-1, -2, 6)] == [4, 3, 6]


def test_the_default_budget_is_half_of_the_tightest_limit(monkeypatch):
    monkeypatch.setattr(system, "get_cgroup_available_bytes", lambda: [90_000_000, 40_000_000])
    assert ExecutionContext().max_memory == 20_000_000

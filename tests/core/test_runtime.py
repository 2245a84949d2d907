"""The memory guard, on files that stand in for the machine's."""

import pytest

from nearwise.core import memory

V2 = {
    "self": "0::/pod/job",
    "pod/job/memory.max": "max",
    "pod/job/memory.current": "1",
    "pod/memory.max": "400000000",
    "pod/memory.current": "300000000",
    "pod/memory.stat": "anon 100000000\ninactive_file 200000000",
}
V1 = {  # Inside a container, its own group is mounted as the root.
    "self": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a",
    "memory/memory.limit_in_bytes": "400000000",
    "memory/memory.usage_in_bytes": "300000000",
    "memory/memory.stat": "inactive_file 5\ntotal_inactive_file 200000000",
}


@pytest.mark.parametrize("files", [V1, V2])
def test_the_memory_guard_keeps_to_a_containers_limit(files, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    memory.require_memory(3.1e8, "This", "")
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    memory.require_memory(2.9e8, "This", "")
    with pytest.raises(memory.TooLargeError, match=r"0\.3 GB is free"):
        memory.require_memory(3.1e8, "This", "")

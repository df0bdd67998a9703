"""Uses etcd3gw, OpenStack's client of etcd's JSON gateway, on the port that it is given."""

import sys

from etcd3gw.client import Etcd3Client


def main() -> None:
    etcd = Etcd3Client(host="127.0.0.1", port=int(sys.argv[1]), timeout=60)
    assert etcd.status()["version"].startswith("3.")
    assert len(etcd.members()) == 1

    events, cancel = etcd.watch_prefix("app/", start_revision=1)
    assert etcd.create("app/a", "1")
    assert not etcd.create("app/a", "2")
    assert etcd.replace("app/a", "1", "3")
    assert etcd.get("app/a") == [b"3"]
    assert [next(events)["kv"]["value"] for _ in range(2)] == [b"1", b"3"]
    cancel()

    lease = etcd.lease(ttl=600)
    assert etcd.put("app/b", "4", lease=lease)
    assert lease.refresh() == 600
    assert lease.keys() == [b"app/b"]
    assert [value for value, _ in etcd.get_prefix("app/")] == [b"3", b"4"]
    assert lease.revoke()
    assert etcd.get("app/b") == []

    with etcd.lock("job", ttl=600) as lock:
        assert lock.is_acquired()
        assert not etcd.lock("job").acquire()
    assert etcd.delete_prefix("app/")


main()

"""Drives the server at KV_SERVER with the client that openapi-python-client generated."""

import os
from io import BytesIO

from kvgroup_client import AuthenticatedClient
from kvgroup_client.api.default import (
    claim,
    get_key,
    get_status,
    grant_lease,
    list_history,
    list_keys,
    push_key,
    put_key,
    transact,
)
from kvgroup_client.models import (
    Claimed,
    HistoryPage,
    KeyPage,
    Lease,
    OpKind,
    Problem,
    Status,
    Txn,
    TxnAnswer,
    TxnCheck,
    TxnOp,
)
from kvgroup_client.types import File

client = AuthenticatedClient(
    os.environ["KV_SERVER"],
    token=os.environ["KV_TOKEN"],
    raise_on_unexpected_status=True,
    httpx_args={"trust_env": False},
)

for key, content in [("py/a b?", "héllo".encode()), ("py/bytes", b"\x00\xff")]:
    assert put_key.sync_detailed(key, client=client, body=File(BytesIO(content))).status_code == 201
    stored = get_key.sync(key, client=client)
    assert isinstance(stored, File) and stored.payload.read() == content

page = list_keys.sync(client=client, prefix="py/", values=True)
assert isinstance(page, KeyPage) and page.next_after is None
text, binary = page.keys
assert (text.key, text.value, binary.value_base64) == ("py/a b?", "héllo", "AP8=")
assert isinstance(text.key, str)

txn = Txn(
    checks=[TxnCheck(key=text.key, version=text.version)],
    ops=[
        TxnOp(OpKind.PUT, key=text.key, value="new", ttl="1h"),
        TxnOp(OpKind.ADD, key="py/count", by=2),
        TxnOp(OpKind.GET, key=text.key),
        TxnOp(OpKind.GET, key="py/absent"),
    ],
)
answer = transact.sync(client=client, body=txn)
assert isinstance(answer, TxnAnswer)
put, added, got, absent = answer.results
assert put and added and got and absent is None
assert (put.created, added.value, got.value, got.version) == (False, "2", "new", answer.version)

stale = transact.sync(client=client, body=txn)
assert isinstance(stale, Problem) and (stale.check, stale.current_version) == (0, answer.version)

missing = get_key.sync("py/absent", client=client)
assert isinstance(missing, Problem)
assert (missing.status, missing.type_) == (404, "/problems/key-not-found")

status = get_status.sync(client=client)
assert isinstance(status, Status) and status.version == answer.version

lease = grant_lease.sync(client=client, ttl="1m")
assert isinstance(lease, Lease)
for content in [b"first", b"second"]:
    push_key.sync("py/jobs/", client=client, body=File(BytesIO(content)), lease=lease.id)
claimed = claim.sync(client=client, prefix="py/jobs/", for_="1m")
assert isinstance(claimed, Claimed)
assert [(job.value, job.attempts, job.lease) for job in claimed.keys] == [("first", 1, lease.id)]

history = list_history.sync(client=client, key=text.key, values=True)
assert isinstance(history, HistoryPage)
assert [change.value for change in history.changes] == ["new", "héllo"]
past = get_key.sync(text.key, client=client, at=text.version)
assert isinstance(past, File) and past.payload.read().decode() == "héllo"

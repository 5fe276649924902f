import gc
import os
import weakref

from botocore.config import Config
from moto.core.base_backend import BackendDict
from moto.s3.models import FakeKey

from tests.infra.local.emulator.support import BUCKET, TABLE, Aws, item, refused


def test_emulators_with_the_same_names_share_nothing(aws):
    aws.put("a")
    aws.s3.put_object(Bucket=BUCKET, Key="a", Body=b"a")
    aws.send(aws.queue(), "a")
    with Aws() as other:
        assert other.get("a") is None
        assert other.s3.list_objects_v2(Bucket=BUCKET)["KeyCount"] == 0
        assert other.receive(other.queue()) == []
    assert aws.s3.get_object(Bucket=BUCKET, Key="a")["Body"].read() == b"a"


def test_a_hook_on_one_emulators_session_reaches_no_other(aws):
    calls = []
    aws.emulator.session.events.register("before-call", lambda **_: calls.append(1))
    with Aws() as other:
        other.put("a")
    assert not calls
    aws.emulator.session.client("sqs").list_queues()
    assert calls


def test_a_reset_of_moto_leaves_an_emulator_alone(aws):
    url = aws.queue()
    aws.s3.put_object(Bucket=BUCKET, Key="a", Body=b"a")
    BackendDict.reset()
    assert aws.sqs.list_queues()["QueueUrls"] == [url]
    assert aws.s3.get_object(Bucket=BUCKET, Key="a")["Body"].read() == b"a"


def test_the_users_aws_settings_are_neither_used_nor_changed(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "no-such-profile")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    monkeypatch.setenv("MOTO_ACCOUNT_ID", "999999999999")
    before = dict(os.environ)
    with Aws() as aws:
        assert aws.queue().endswith(f".us-east-1.amazonaws.com/{aws.emulator.account_id}/work")
        assert dict(os.environ) == before


def test_clients_with_their_own_config_reach_the_same_data(aws):
    aws.s3.put_object(Bucket=BUCKET, Key="a/b", Body=b"a")
    config = Config(retries={"mode": "standard"}, s3={"addressing_style": "path"})
    s3 = aws.emulator.session.client("s3", config=config)
    assert s3.get_object(Bucket=BUCKET, Key="a/b")["Body"].read() == b"a"


def test_an_operation_that_is_not_emulated_is_refused_by_name(aws):
    with refused("NotEmulated") as caught:
        aws.db.update_item(TableName=TABLE, Key=item("a"))
    assert "UpdateItem" in str(caught.value)


def test_objects_are_listed_by_prefix_and_freed_when_deleted(aws, recwarn):
    keys = ["a", "b/1", "b/2 +é", "b/3", "b0"]
    for key in [*keys, *keys]:
        aws.s3.put_object(Bucket=BUCKET, Key=key, Body=b"x")
    aws.s3.delete_objects(Bucket=BUCKET, Delete={"Objects": [{"Key": "b/3"}, {"Key": "absent"}]})

    pages = aws.s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix="b/", MaxKeys=1)
    assert list(pages.search("Contents[].Key")) == ["b/1", "b/2 +é"]
    with refused("NoSuchKey"):
        aws.s3.get_object(Bucket=BUCKET, Key="b/3")
    assert not [key for key in FakeKey.instances_tracked if key.bucket_name == BUCKET]
    assert not [each for each in recwarn if "not disposed of" in str(each.message)]


def test_closing_refuses_calls_and_leaves_nothing_behind():
    with Aws() as aws:
        aws.s3.put_object(Bucket=BUCKET, Key="a", Body=b"a")
        aws.send(aws.queue(), "a")
    with refused("EmulatorClosed"):
        aws.put("a")
    assert not any(aws.emulator.account_id in accounts for accounts in BackendDict._instances)

    emulator = weakref.ref(aws.emulator)
    del aws
    gc.collect()
    assert emulator() is None

import sys
from types import SimpleNamespace

import pytest

from runlane.worker.backup_heartbeat import BackupHeartbeat
from tests.sdk.support import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it runs only where /proc exists")

LEASE = SimpleNamespace(for_backup='["job", "token", 0.25]')


@pytest.fixture
def backup():
    backup = BackupHeartbeat()
    yield backup
    backup.close()


def test_a_renewal_that_fails_is_logged(site, backup, caplog):
    backup.start(site.deployment.url, "wrong")
    backup.update([LEASE])

    assert eventually(lambda: "couldn't renew leases: HTTP Error 401" in caplog.text)


def test_a_crash_is_logged_with_its_cause(backup, caplog):
    backup.start("no scheme", "key")
    backup.update([LEASE])

    eventually(lambda: "the backup heartbeat has ended" in caplog.text)
    assert "ValueError: unknown url type" in caplog.text

"""From a bearer token to a caller. A token is a login's JWT or an API key."""

import hashlib
import hmac
import re
import secrets
import uuid

from runlane_core.backend import Backend
from runlane_core.errors import Unauthorized
from runlane_core.models.limits import HOUR_MS
from runlane_core.records.accounts import ApiKey, User
from runlane_core.records.base import replace
from runlane_core.rules import logins
from runlane_core.rules.roles import Caller, LoginClaims
from runlane_core.stores import layout

# How long a revoked key, an ended login or a removed user can go on working on another instance.
_CREDENTIAL_AGE_MS = 15_000

_KEY_PREFIX = "rl_"
_KEY = re.compile(_KEY_PREFIX + r"([0-9a-f]{32})([0-9a-f]{32})_[0-9a-f]{48}")
_ALGORITHM = "HS256"
_INVALID = "the token is invalid, expired or revoked"


def authenticate(backend: Backend, token: str, *, afresh: bool = False) -> Caller:
    read = _from_key if token.startswith(_KEY_PREFIX) else _from_login
    caller = read(backend, token, 0 if afresh else _CREDENTIAL_AGE_MS)
    if caller is None:
        raise Unauthorized(_INVALID)
    return caller


def organization_meanwhile(backend: Backend, token: str) -> str | None:
    """Whose key this was when it last worked here, if `authenticate` has to read it again.

    That proves nothing, but is reason enough to begin the reads that its request will need.
    """
    if not _KEY.fullmatch(token):
        return None
    key = backend.table.recent.expired(_location_of(token), max_age_ms=_CREDENTIAL_AGE_MS)
    return key.org_id if key and _is_text_of(key, token) else None


def confirm_admin(backend: Backend, caller: Caller) -> tuple[Caller, User | ApiKey]:
    """The caller as they are now, who must still be an admin, and the record that says so.

    Save that record in the same transaction as what the caller changes. Then a demotion, a removal
    or a sign-out that comes between this read and the write makes the write fail.
    """
    record: User | ApiKey | None
    if caller.login:
        record = backend.table.get(layout.users(caller.org_id).key(caller.id))
        record = record and confirm_login(record, caller.login)
    else:
        record = backend.table.get(layout.api_keys(caller.org_id).key(caller.id))
    if record is None:
        raise Unauthorized(_INVALID)
    caller = replace(caller, role=record.role)
    caller.require("admin")
    return caller, record


def confirm_login(user: User, login: LoginClaims) -> User:
    if not logins.is_live(user, login):
        raise Unauthorized(_INVALID)
    return user


def issue_token(backend: Backend, user: User) -> str:
    import jwt  # Slow to import, and programs use API keys.

    now = backend.clock.now()
    claims = {
        "jti": secrets.token_urlsafe(9),
        "user_id": user.id,
        "org_id": user.org_id,
        "role": user.role,
        "password_changes": user.password_changes,
        "iat": now // 1000,
        "exp": int(now + backend.settings.jwt_expiry_hours * HOUR_MS) // 1000,
    }
    return jwt.encode(claims, backend.secret, _ALGORITHM)


def new_key(org_id: str, key_id: str) -> str:
    """A key says where its record is, so that checking it takes one read."""
    return f"{_KEY_PREFIX}{uuid.UUID(org_id).hex}{uuid.UUID(key_id).hex}_{secrets.token_hex(24)}"


def ids_in(key: str) -> tuple[str, str]:
    """The organization's id and the key's."""
    [(org_id, key_id)] = _KEY.findall(key)
    return str(uuid.UUID(org_id)), str(uuid.UUID(key_id))


def hash_key(key: str) -> str:
    # 192 random bits can't be guessed, so a slow hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()


def _from_key(backend: Backend, token: str, max_age_ms: int) -> Caller | None:
    if not _KEY.fullmatch(token):
        return None
    key = backend.table.recent.get(_location_of(token), max_age_ms=max_age_ms)
    if key is None or not _is_text_of(key, token):
        return None
    if key.sync_ends_at and key.sync_ends_at <= backend.clock.now():
        return None
    return Caller(
        id=key.id,
        name=key.name,
        org_id=key.org_id,
        role=key.role,
        project_id=key.project_id,
        is_sync=key.sync_ends_at is not None,
    )


def _location_of(token: str) -> layout.Key[ApiKey]:
    org_id, key_id = ids_in(token)
    return layout.api_keys(org_id).key(key_id)


def _is_text_of(key: ApiKey, token: str) -> bool:
    return hmac.compare_digest(key.secret_hash, hash_key(token))


def _from_login(backend: Backend, token: str, max_age_ms: int) -> Caller | None:
    import jwt

    try:
        # Times are judged below, by the injected clock.
        claims = jwt.decode(
            token.encode(errors="replace"),
            backend.secret,
            [_ALGORITHM],
            {"verify_exp": False, "verify_iat": False},
        )
    except jwt.InvalidTokenError:
        return None
    login = LoginClaims(
        # A token from 0.1.0 has no id, and differs from its user's others by when it was issued.
        id=claims.get("jti") or str(claims["iat"]),
        password_changes=claims["password_changes"],
        expires_at=claims["exp"] * 1000,
    )
    if login.expires_at <= backend.clock.now():
        return None
    location = layout.users(claims["org_id"]).key(claims["user_id"])
    user = backend.table.recent.get(location, max_age_ms=max_age_ms)
    if user and user.password_changes < login.password_changes:
        # The login is newer than this instance's copy of its user.
        user = backend.table.recent.get(location, max_age_ms=0)
    if user is None or not logins.is_live(user, login):
        return None
    # The stored role, not the token's, so that a demotion needs no new login.
    return Caller(id=user.id, name=user.email, org_id=user.org_id, role=user.role, login=login)

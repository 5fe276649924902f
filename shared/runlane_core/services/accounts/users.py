"""Registering, logging in and out, and managing an organization's users."""

from runlane_core.backend import Backend
from runlane_core.errors import Conflict, Forbidden, NotFound, Unauthorized
from runlane_core.models.accounts import (
    Identity,
    Login,
    NewUser,
    PasswordChange,
    Registration,
    Session,
    UserChange,
    UserInfo,
)
from runlane_core.records.accounts import Organization, User
from runlane_core.records.base import Record, fields_of, replace
from runlane_core.rules import ids, logins
from runlane_core.rules.roles import Caller
from runlane_core.rules.times import to_time
from runlane_core.services.accounts import access, authentication, passwords, retry_policies
from runlane_core.services.common import unique_names
from runlane_core.stores import layout


def register(backend: Backend, request: Registration) -> Session:
    if not backend.settings.open_registration:
        raise Forbidden("registration is closed; ask an admin to add you")
    return create_organization(backend, request)


def create_organization(backend: Backend, request: Registration) -> Session:
    """Make an organization, its owner and its default retry policy, all or nothing."""
    owner = new_user(
        backend, ids.new_id(), NewUser(email=request.email, password=request.password, role="owner")
    )
    records = records_of_organization(owner, request.organization_name)
    unique_names.create(backend, owner, along=lambda: records)
    return _session(backend, owner)


def records_of_organization(owner: User, name: str) -> list[Record]:
    """What is saved along with a new organization's owner."""
    policy = retry_policies.default_policy(owner.org_id, owner.created_at)
    organization = Organization(
        id=owner.org_id,
        name=name,
        owner_ids=(owner.id,),
        default_policy_id=policy.id,
        created_at=owner.created_at,
    )
    return [organization, policy, *unique_names.reservations_for(policy)]


def log_in(backend: Backend, request: Login) -> Session:
    user = user_with(backend, request.email)
    if not passwords.matches(request.password, user.password_hash if user else None) or not user:
        raise Unauthorized("the email or the password is wrong")
    return _session(backend, user)


def identify(backend: Backend, caller: Caller) -> Identity:
    return Identity(
        **fields_of(caller), organization_name=access.organization(backend, caller).name
    )


def log_out(backend: Backend, caller: Caller) -> None:
    """End the caller's login, and none of their others."""
    if not (login := caller.login):
        raise Forbidden("an API key is not a login; revoke it instead")
    user = access.user(backend, caller, caller.id)
    backend.table.update(user, lambda current: logins.end(current, login, backend.clock.now()))


def change_password(backend: Backend, caller: Caller, request: PasswordChange) -> Session:
    """End all of the caller's logins, and start a new one."""
    if not (login := caller.login):
        raise Forbidden("an API key has no password; log in as a user")

    def count_guess(current: User) -> User:
        return logins.with_guess(authentication.confirm_login(current, login), backend.clock.now())

    # A guess is stored before it is checked, so that guesses sent at once are limited too.
    user = backend.table.update(access.user(backend, caller, caller.id), count_guess)
    if not passwords.matches(request.current_password, user.password_hash):
        raise Forbidden("current_password: is wrong")

    def change(current: User) -> User:
        return _with_password(authentication.confirm_login(current, login), request.password)

    return _session(backend, backend.table.update(user, change))


def list_users(backend: Backend, caller: Caller) -> list[UserInfo]:
    users = backend.table.browse(layout.users(caller.org_id))
    return [_info(user) for user in sorted(users, key=lambda user: user.created_at)]


def add_user(backend: Backend, caller: Caller, request: NewUser) -> UserInfo:
    user = new_user(backend, caller.org_id, request)
    unique_names.create(backend, user, along=lambda: _authorize(backend, caller, None, user))
    return _info(user)


def change_user(backend: Backend, caller: Caller, user: User, request: UserChange) -> UserInfo:
    def decide(current: User) -> unique_names.Plan:
        new = replace(
            _with_password(current, request.password),
            email=request.email or current.email,
            role=request.role or current.role,
        )
        return unique_names.Plan(new, _authorize(backend, caller, current, new))

    unique_names.change(backend, user, decide)
    return _info(access.user(backend, caller, user.id))


def remove_user(backend: Backend, caller: Caller, user: User) -> None:
    def decide(current: User) -> unique_names.Plan:
        return unique_names.Plan(None, _authorize(backend, caller, current, None))

    unique_names.change(backend, user, decide)


def reset_password(backend: Backend, email: str, password: str) -> None:
    """For an operator with AWS credentials. No route leads here."""
    request = UserChange.parse({"password": password})
    if not (user := user_with(backend, email.strip())):
        raise NotFound(f"no user has the email {email}")
    backend.table.update(user, lambda current: _with_password(current, request.password))


def _authorize(
    backend: Backend, caller: Caller, old: User | None, new: User | None
) -> list[Record]:
    """Check that the caller may add, change or remove a user. Returns what to save with that."""
    admin, proof = authentication.confirm_admin(backend, caller)
    if old:
        admin.require(old.role, to=f"{'change' if new else 'remove'} an {old.role}")
    if new:
        admin.require(new.role, to=f"grant the {new.role} role")
    [user_id] = {user.id for user in (old, new) if user}
    # A caller who changes their own record already writes it on the condition that it is current.
    proofs = [] if proof.id == user_id else [proof]
    return [*proofs, *_with_owners(backend, caller, user_id, new)]


def _with_owners(backend: Backend, caller: Caller, user_id: str, new: User | None) -> list[Record]:
    """The organization, if a user's new state changes who owns it."""
    organization = access.organization(backend, caller)
    owner_ids = {*organization.owner_ids} - {user_id}
    if new and new.role == "owner":
        owner_ids.add(user_id)
    if not owner_ids:
        raise Conflict("the last owner can't be removed or demoted; add another owner first")
    if owner_ids == {*organization.owner_ids}:
        return []
    return [replace(organization, owner_ids=tuple(sorted(owner_ids)))]


def _with_password(user: User, password: str | None) -> User:
    if password is None:
        return user
    return logins.with_password(user, passwords.hash_password(password))


def new_user(backend: Backend, org_id: str, request: NewUser) -> User:
    return User(
        id=ids.new_id(),
        org_id=org_id,
        email=request.email,
        password_hash=passwords.hash_password(request.password),
        role=request.role,
        created_at=backend.clock.now(),
    )


def user_with(backend: Backend, email: str) -> User | None:
    holder = unique_names.holder_of(backend, unique_names.EMAILS, email.lower())
    # An unknown address makes the same reads, so that it takes as long.
    org_id, user_id = (holder.org_id, holder.holder_id) if holder else ("nobody", "nobody")
    return backend.table.get(layout.users(org_id).key(user_id))


def _session(backend: Backend, user: User) -> Session:
    return Session(token=authentication.issue_token(backend, user), user=_info(user))


def _info(user: User) -> UserInfo:
    return UserInfo(
        id=user.id,
        org_id=user.org_id,
        email=user.email,
        role=user.role,
        created_at=to_time(user.created_at),
    )

//! The routes for membership of the fleet: workers, invites, tokens and revocation; and shutdown.

use std::time::Duration;

use axum::Json;
use toki_model::{Code, Identity, Problem, Role, Subject};
use toki_wire::{
    FullWorkerStatus, Invite, InviteOptions, IssuedInvite, IssuedToken, Redemption, Shutdown,
    Token, TokenOptions,
};
use tokio::{
    task::block_in_place,
    time::{Instant, sleep},
};

use super::{
    app::{JsonResult, State, new_secret},
    extract::{Body, Caller, Path},
};
use crate::settings::ADMIN;

/// How long a stopping coordinator waits for its worker to kill the cancelled commands.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns the status of each connected worker.
pub(super) async fn workers(app: State) -> JsonResult<Vec<FullWorkerStatus>> {
    Ok(Json(block_in_place(|| app.hub.ledger().workers())?))
}

/// Returns the caller's identity, and the coordinator's version and default platform.
pub(super) async fn caller(app: State, caller: Caller) -> Json<toki_wire::Caller> {
    Json(toki_wire::Caller {
        identity: caller.0.identity,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        default_platform: app.hub.ledger().policy().default_platform,
    })
}

/// Revokes the caller's own credential.
pub(super) async fn log_out(app: State, caller: Caller) -> JsonResult<()> {
    Ok(Json(block_in_place(|| app.hub.ledger().log_out(&caller.token))?))
}

/// Issues an invite.
pub(super) async fn invite(
    app: State,
    caller: Caller,
    Body(options): Body<InviteOptions>,
) -> JsonResult<IssuedInvite> {
    check_name(&options.name, options.role)?;
    let role = options.role;
    if options.reusable && role != Role::Worker {
        let message =
            format!("a reusable invite is for a pool of workers, not for the role {role}");
        let hint = "choose the role worker, or use `toki token`";
        return Err(Problem::new(Code::WrongRole, message, hint).into());
    }
    let invite = Invite { role, endpoint: app.endpoint.clone(), secret: new_secret()? };
    let expires_at = block_in_place(|| {
        app.hub.ledger().invite(&caller.identity.subject, &invite.secret, &options)
    })?;
    Ok(Json(IssuedInvite { invite: invite.expose(), name: options.name, role, expires_at }))
}

/// Issues a token for a client or for ingesting reports.
pub(super) async fn token(
    app: State,
    caller: Caller,
    Body(options): Body<TokenOptions>,
) -> JsonResult<IssuedToken> {
    let TokenOptions { name, role } = options;
    check_name(&name, role)?;
    if !matches!(role, Role::Client | Role::Ingest) {
        let message = format!("a token cannot have the role {role}, because tokens can be copied");
        let hint = "choose the role ingest or client, or use `toki invite`";
        return Err(Problem::new(Code::WrongRole, message, hint).into());
    }
    let bearer = new_secret()?;
    let identity = Identity { subject: name.clone(), role };
    block_in_place(|| app.hub.ledger().issue(&caller.identity.subject, &bearer, &identity))?;
    tracing::info!(subject = %name, %role, "token issued");
    let token = Token(Invite { role, endpoint: app.endpoint.clone(), secret: bearer.clone() });
    Ok(Json(IssuedToken { token: token.expose(), bearer, name, role }))
}

/// Exchanges an invite for a credential.
pub(super) async fn join(app: State, Body(redemption): Body<Redemption>) -> JsonResult<Identity> {
    let identity = block_in_place(|| app.hub.ledger().redeem(&redemption))?;
    tracing::info!(subject = %identity.subject, role = %identity.role, "invite redeemed");
    Ok(Json(identity))
}

/// Revokes another subject's credentials, invites and sessions.
pub(super) async fn revoke(
    app: State,
    caller: Caller,
    Path(name): Path<Subject>,
) -> JsonResult<()> {
    if name == caller.identity.subject {
        let message = format!("{name} is this administrator's own name");
        return Err(
            Problem::new(Code::Forbidden, message, "have another administrator revoke it").into()
        );
    }
    block_in_place(|| app.hub.revoke(&caller.identity.subject, &name))?;
    tracing::info!(subject = %name, by = %caller.identity.subject, "revoked");
    Ok(Json(()))
}

/// Refuses to give the name `admin` another role. The coordinator enrols that name at every start,
/// which would then fail.
fn check_name(name: &Subject, role: Role) -> Result<(), Problem> {
    if name.as_str() == ADMIN && role != Role::Admin {
        let message = format!("the name {name} is the coordinator's own, and has the role admin");
        return Err(Problem::new(Code::NameTaken, message, "choose another name"));
    }
    Ok(())
}

/// Stops a background coordinator. Active requests are cancelled or, with `if_idle`, make the call
/// fail.
pub(super) async fn shut_down(
    app: State,
    caller: Caller,
    Body(options): Body<Shutdown>,
) -> JsonResult<()> {
    if app.settings.idle_exit.is_none() {
        return Err(Problem::new(
            Code::Forbidden,
            "this is not a background coordinator",
            "stop it with SIGTERM",
        )
        .into());
    }
    let active = || block_in_place(|| app.hub.ledger().active());
    for id in active()? {
        if options.if_idle {
            return Err(Problem::new(
                Code::StillActive,
                format!("{id} is still active"),
                "wait for it",
            )
            .into());
        }
        block_in_place(|| app.hub.cancel(&caller.identity, &id))?;
    }
    let deadline = Instant::now() + STOP_TIMEOUT;
    while !options.if_idle && !active()?.is_empty() && Instant::now() < deadline {
        sleep(Duration::from_millis(10)).await;
    }
    app.stopping.cancel();
    Ok(Json(()))
}

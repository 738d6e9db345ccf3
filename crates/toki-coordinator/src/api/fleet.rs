//! The routes for joining, seeing and leaving the fleet.

use std::time::Duration;

use axum::Json;
use toki_model::{Code, Identity, Problem, Role, Subject};
use toki_wire::{
    Invite, InviteOptions, IssuedInvite, IssuedToken, Redemption, Shutdown, Token, TokenOptions,
    WorkerStatus,
};
use tokio::{
    task::block_in_place,
    time::{Instant, sleep},
};

use super::{
    Answer, State,
    extract::{Body, Caller, Path},
    new_secret,
};
use crate::Coordinator;

/// How long a stopping coordinator waits for its worker to kill what was cancelled.
const WIND_DOWN: Duration = Duration::from_secs(10);

pub(super) async fn workers(app: State) -> Answer<Vec<WorkerStatus>> {
    Ok(Json(block_in_place(|| app.hub.ledger().workers())?))
}

pub(super) async fn caller(app: State, caller: Caller) -> Json<toki_wire::Caller> {
    Json(toki_wire::Caller {
        identity: caller.0.identity,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        default_platform: app.hub.ledger().policy().default_platform,
    })
}

pub(super) async fn surrender(app: State, caller: Caller) -> Answer<()> {
    Ok(Json(block_in_place(|| app.hub.ledger().surrender(&caller.token))?))
}

pub(super) async fn invite(
    app: State,
    caller: Caller,
    Body(order): Body<InviteOptions>,
) -> Answer<IssuedInvite> {
    check_name(&order.name, order.role)?;
    let role = order.role;
    if order.reusable && role != Role::Worker {
        let message =
            format!("a reusable invite is for a pool of workers, not for the role {role}");
        let hint = "choose the role worker, or use `toki token`";
        return Err(Problem::new(Code::WrongRole, message, hint).into());
    }
    let invite = Invite { role, endpoint: app.endpoint.clone(), secret: new_secret()? };
    let expires_at = block_in_place(|| {
        app.hub.ledger().invite(&caller.identity.subject, &invite.secret, &order)
    })?;
    Ok(Json(IssuedInvite { invite: invite.expose(), name: order.name, role, expires_at }))
}

pub(super) async fn token(
    app: State,
    caller: Caller,
    Body(order): Body<TokenOptions>,
) -> Answer<IssuedToken> {
    let TokenOptions { name, role } = order;
    check_name(&name, role)?;
    if !matches!(role, Role::Client | Role::Ingest) {
        let message = format!("a token can be copied, so none has the role {role}");
        let hint = "choose the role ingest or client, or use `toki invite`";
        return Err(Problem::new(Code::WrongRole, message, hint).into());
    }
    let bearer = new_secret()?;
    let to = Identity { subject: name.clone(), role };
    block_in_place(|| app.hub.ledger().issue(&caller.identity.subject, &bearer, &to))?;
    tracing::info!(subject = %name, %role, "token issued");
    let token = Token(Invite { role, endpoint: app.endpoint.clone(), secret: bearer.clone() });
    Ok(Json(IssuedToken { token: token.expose(), bearer, name, role }))
}

pub(super) async fn join(app: State, Body(redemption): Body<Redemption>) -> Answer<Identity> {
    let identity = block_in_place(|| app.hub.ledger().redeem(&redemption))?;
    tracing::info!(subject = %identity.subject, role = %identity.role, "invite redeemed");
    Ok(Json(identity))
}

pub(super) async fn revoke(app: State, caller: Caller, Path(name): Path<Subject>) -> Answer<()> {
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

/// A coordinator enrols its own home at every start, which fails if the name has another role.
fn check_name(name: &Subject, role: Role) -> Result<(), Problem> {
    if name.as_str() == Coordinator::ADMIN && role != Role::Admin {
        let message = format!("the name {name} is the coordinator's own, and has the role admin");
        return Err(Problem::new(Code::NameTaken, message, "choose another name"));
    }
    Ok(())
}

pub(super) async fn shut_down(
    app: State,
    caller: Caller,
    Body(order): Body<Shutdown>,
) -> Answer<()> {
    if app.settings.idle_exit.is_none() {
        return Err(Problem::new(
            Code::Forbidden,
            "this is no background coordinator",
            "stop it with SIGTERM",
        )
        .into());
    }
    let active = || block_in_place(|| app.hub.ledger().active());
    for id in active()? {
        if order.if_idle {
            return Err(Problem::new(
                Code::StillActive,
                format!("{id} is still active"),
                "wait for it",
            )
            .into());
        }
        block_in_place(|| app.hub.cancel(&caller.identity, &id))?;
    }
    let deadline = Instant::now() + WIND_DOWN;
    while !order.if_idle && !active()?.is_empty() && Instant::now() < deadline {
        sleep(Duration::from_millis(10)).await;
    }
    app.stopping.cancel();
    Ok(Json(()))
}

//! Many workers and clients, which speak the real protocol over TLS. Only the commands are left
//! out: each prints a little, and ends at once.

use std::{
    process,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use futures_util::{SinkExt, StreamExt};
use toki_client::{Client, Credential, Submitted};
use toki_model::{Request, RequestState, WarmWorkspace};
use toki_wire::{Event, Submission, ToCoordinator, ToWorker};
use tokio::{
    runtime::Runtime,
    sync::oneshot,
    task::JoinSet,
    time::{Instant, interval_at, timeout},
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        handshake::client::generate_key,
        protocol::{Role, WebSocketConfig},
    },
};

use crate::{
    Site, cast, row,
    server::{Server, cpu_of},
};

/// For the clients to connect, and the workers to warm.
const RUN_UP: Duration = Duration::from_secs(2);

pub(crate) fn measure(site: &Site, workers: u32, clients: u32, time: Duration) -> Result<()> {
    let ledger = site.ledger()?;
    let members = (0..workers).map(cast::worker).chain((0..cast::USERS).map(cast::user));
    members.into_iter().try_for_each(|(identity, token)| ledger.enrol(&token, &identity))?;
    drop(ledger);
    // Before and after, since a disk's pace drifts.
    let before = site.commit_rate(time / 10)?;
    let server = Server::start(site)?;
    let load = Runtime::new()?.block_on(apply(&server, workers, clients, time))?;
    let memory = server.peak_memory();
    drop(server);
    let commits = f64::midpoint(before, site.commit_rate(time / 10)?);

    let rate = f64::from(load.requests) / time.as_secs_f64();
    let known = |figure: Option<String>| figure.unwrap_or_else(|| "unavailable".to_owned());
    let each = |cpu: Option<Duration>| {
        known(cpu.map(|cpu| format!("{} µs", (cpu / load.requests).as_micros())))
    };
    println!("{workers} connected workers, and {clients} clients that follow each request");
    row("whole requests a second", format!("{rate:.0}"));
    row("synced commits a second, bare", format!("{commits:.0}"));
    row("ratio (target: at least 0.5)", format!("{:.2}", rate / commits));
    row("coordinator's CPU for a request", each(load.cpu[0]));
    row("load generator's CPU for a request", each(load.cpu[1]));
    row(
        "peak memory (target: at most 300 MB)",
        known(memory.map(|it| format!("{} MB", it / 1_000_000))),
    );
    Ok(())
}

struct Load {
    requests: u32,
    /// The coordinator's, and this process's.
    cpu: [Option<Duration>; 2],
}

async fn apply(server: &Server, workers: u32, clients: u32, time: Duration) -> Result<Load> {
    let connect = |(_, token)| Client::new(&Credential::new(server.endpoint.clone(), token));
    let (mut tasks, completed) = (JoinSet::new(), Arc::new(AtomicU32::new(0)));
    for number in 0..workers {
        let (welcomed, welcome) = oneshot::channel();
        tasks.spawn(work(connect(cast::worker(number))?, welcomed));
        if welcome.await.is_err() {
            watch(&mut tasks, RUN_UP)
                .await
                .context("is `ulimit -n` above the number of workers?")?;
        }
    }
    for checkout in 0..clients {
        tasks.spawn(ask(connect(cast::user(checkout))?, checkout, Arc::clone(&completed)));
    }
    let look = || (completed.load(Ordering::Relaxed), [server.cpu(), cpu_of(process::id())]);
    watch(&mut tasks, RUN_UP).await?;
    let start = look();
    watch(&mut tasks, time).await?;
    let end = look();
    ensure!(end.0 > start.0, "no request was completed");
    Ok(Load { requests: end.0 - start.0, cpu: [0, 1].map(|of| Some(end.1[of]? - start.1[of]?)) })
}

/// Lets time pass. A task ends only by failing.
async fn watch(tasks: &mut JoinSet<Result<()>>, time: Duration) -> Result<()> {
    match timeout(time, tasks.join_next()).await {
        Ok(Some(ended)) => ended?,
        Ok(None) | Err(_) => Ok(()),
    }
}

/// A client, which counts a request only once it has the whole log and a receipt.
async fn ask(client: Client, checkout: u32, completed: Arc<AtomicU32>) -> Result<()> {
    loop {
        let submission = Submission { attach: true, ..cast::submission(checkout) };
        let Submitted::Attached(mut follower) = client.submit(&submission).await? else {
            bail!("a request was not accepted");
        };
        let mut log = Vec::new();
        let summary = loop {
            match follower.next(&client).await? {
                Event::Log(bytes) => log.extend(bytes),
                Event::End(summary) => break summary,
                _ => {}
            }
        };
        ensure!(summary.state == RequestState::Completed && log == cast::LOG, "{summary:?}");
        // Reading to the stream's end lets the connection be used again.
        _ = follower.next(&client).await;
        completed.fetch_add(1, Ordering::Relaxed);
    }
}

async fn work(client: Client, welcomed: oneshot::Sender<()>) -> Result<()> {
    let upgraded = client.open_session(&generate_key()).await?;
    let config = WebSocketConfig::default().read_buffer_size(4 << 10);
    let mut socket = WebSocketStream::from_raw_socket(upgraded, Role::Client, Some(config)).await;
    let period = toki_ledger::Policy::default().lease / 3;
    let mut renewals = interval_at(Instant::now() + period.mul_f64(fastrand::f64()), period);
    let (mut welcomed, mut lease, mut warm) = (Some(welcomed), None, Vec::<WarmWorkspace>::new());
    let mut words = vec![ToCoordinator::Hello(cast::hello())];
    loop {
        for word in words.drain(..) {
            socket.send(Message::binary(word.encode())).await?;
        }
        let heard = tokio::select! {
            heard = socket.next() => heard.context("the coordinator hung up")??,
            _ = renewals.tick() => {
                words.push(ToCoordinator::Renew { fence: lease.clone() });
                words.extend(lease.is_none().then(|| ToCoordinator::Ready { warm: warm.clone() }));
                continue;
            }
        };
        match (ToWorker::decode(&heard.into_data())?, lease.clone()) {
            (ToWorker::Welcome { .. }, _) => {
                _ = welcomed.take().map(|welcomed| welcomed.send(()));
                words.push(ToCoordinator::Ready { warm: Vec::new() });
            }
            (ToWorker::Assign(assignment), None) => {
                let Request { project, source, .. } =
                    serde_json::from_str(assignment.request.get())?;
                warm.retain(|warm| warm.project != project);
                warm.extend(source.identity().map(|source| WarmWorkspace::new(project, source)));
                lease = Some(assignment.grant.clone());
                let (fence, toolchain) = (assignment.grant, cast::tools());
                words.push(ToCoordinator::Begin { fence, serial: 1, toolchain });
            }
            (ToWorker::Begun { .. }, Some(fence)) => {
                let (bytes, log_length) = (cast::LOG.to_vec(), cast::LOG.len() as u64);
                words.push(ToCoordinator::Log { fence: fence.clone(), offset: 0, bytes });
                words.push(ToCoordinator::Report { fence, outcome: cast::outcome(), log_length });
            }
            (ToWorker::Settled { attempt }, Some(fence)) if attempt == fence.attempt => {
                lease = None;
                words.push(ToCoordinator::Ready { warm: warm.clone() });
            }
            // The answers to a renewal or a word of readiness that crossed something else.
            (ToWorker::Heard | ToWorker::Assign(_) | ToWorker::Settled { .. }, _) => {}
            (other, _) => bail!("a worker was told {other:?}"),
        }
    }
}

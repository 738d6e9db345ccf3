//! Measures a coordinator's throughput under many workers and clients.
//!
//! They speak the real protocol over TLS. Only the commands are simulated: each prints a little and
//! ends at once.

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
    database::TempDatabase,
    report::print_row,
    server::{Server, cpu_of},
    workload,
};

/// The time before measuring, in which clients connect and workspaces become warm.
const WARM_UP: Duration = Duration::from_secs(2);

/// Runs the load for `time`, and prints the request rate, CPU time and peak memory.
pub(crate) fn measure(
    database: &TempDatabase,
    workers: u32,
    clients: u32,
    time: Duration,
) -> Result<()> {
    let ledger = database.ledger()?;
    let members =
        (0..workers).map(workload::worker).chain((0..workload::USERS).map(workload::user));
    members.into_iter().try_for_each(|(identity, token)| ledger.enrol(&token, &identity))?;
    drop(ledger);
    // The commit rate is measured before and after, since a disk's speed drifts.
    let before = database.commit_rate(time / 10)?;
    let server = Server::start(database)?;
    let load = Runtime::new()?.block_on(apply_load(&server, workers, clients, time))?;
    let memory = server.peak_memory();
    drop(server);
    let commits = f64::midpoint(before, database.commit_rate(time / 10)?);

    let rate = f64::from(load.requests) / time.as_secs_f64();
    let known = |figure: Option<String>| figure.unwrap_or_else(|| "unavailable".to_owned());
    let each = |cpu: Option<Duration>| {
        known(cpu.map(|cpu| format!("{} µs", (cpu / load.requests).as_micros())))
    };
    println!("{workers} connected workers, and {clients} clients that follow each request");
    print_row("whole requests a second", format!("{rate:.0}"));
    print_row("synced commits a second, bare", format!("{commits:.0}"));
    print_row("ratio (target: at least 0.5)", format!("{:.2}", rate / commits));
    print_row("coordinator's CPU for a request", each(load.cpu[0]));
    print_row("load generator's CPU for a request", each(load.cpu[1]));
    print_row(
        "peak memory (target: at most 300 MB)",
        known(memory.map(|it| format!("{} MB", it / 1_000_000))),
    );
    Ok(())
}

/// What was completed and consumed during the measurement.
struct Measurement {
    requests: u32,
    /// The CPU time of the coordinator and of this process.
    cpu: [Option<Duration>; 2],
}

/// Connects the workers and clients, and measures them for `time` after the warm-up.
async fn apply_load(
    server: &Server,
    workers: u32,
    clients: u32,
    time: Duration,
) -> Result<Measurement> {
    let connect = |(_, token)| Client::new(&Credential::new(server.endpoint.clone(), token));
    let (mut tasks, completed) = (JoinSet::new(), Arc::new(AtomicU32::new(0)));
    for number in 0..workers {
        let (welcomed, welcome) = oneshot::channel();
        tasks.spawn(run_worker(connect(workload::worker(number))?, welcomed));
        if welcome.await.is_err() {
            wait_or_fail(&mut tasks, WARM_UP)
                .await
                .context("is `ulimit -n` above the number of workers?")?;
        }
    }
    for checkout in 0..clients {
        tasks.spawn(run_client(
            connect(workload::user(checkout))?,
            checkout,
            Arc::clone(&completed),
        ));
    }
    let sample = || (completed.load(Ordering::Relaxed), [server.cpu(), cpu_of(process::id())]);
    wait_or_fail(&mut tasks, WARM_UP).await?;
    let start = sample();
    wait_or_fail(&mut tasks, time).await?;
    let end = sample();
    ensure!(end.0 > start.0, "no request was completed");
    Ok(Measurement {
        requests: end.0 - start.0,
        cpu: [0, 1].map(|of| Some(end.1[of]? - start.1[of]?)),
    })
}

/// Waits for `time`, or returns the error of a task that fails first. Tasks end only by failing.
async fn wait_or_fail(tasks: &mut JoinSet<Result<()>>, time: Duration) -> Result<()> {
    match timeout(time, tasks.join_next()).await {
        Ok(Some(ended)) => ended?,
        Ok(None) | Err(_) => Ok(()),
    }
}

/// Submits and follows one request after another. A request counts only once it has completed with
/// its whole log.
async fn run_client(client: Client, checkout: u32, completed: Arc<AtomicU32>) -> Result<()> {
    loop {
        let submission = Submission { attach: true, ..workload::submission(checkout) };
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
        ensure!(summary.state == RequestState::Completed && log == workload::LOG, "{summary:?}");
        // Reading to the stream's end lets the connection be used again.
        _ = follower.next(&client).await;
        completed.fetch_add(1, Ordering::Relaxed);
    }
}

/// Acts as a worker that completes each assignment at once.
async fn run_worker(client: Client, welcomed: oneshot::Sender<()>) -> Result<()> {
    let upgraded = client.open_session(&generate_key()).await?;
    let config = WebSocketConfig::default().read_buffer_size(4 << 10);
    let mut socket = WebSocketStream::from_raw_socket(upgraded, Role::Client, Some(config)).await;
    let period = toki_ledger::Policy::default().lease / 3;
    let mut renewals = interval_at(Instant::now() + period.mul_f64(fastrand::f64()), period);
    let (mut welcomed, mut lease, mut warm) = (Some(welcomed), None, Vec::<WarmWorkspace>::new());
    let mut outgoing = vec![ToCoordinator::Hello(Box::new(workload::hello()))];
    loop {
        for message in outgoing.drain(..) {
            socket.send(Message::binary(message.encode())).await?;
        }
        let received = tokio::select! {
            received = socket.next() => received.context("the coordinator hung up")??,
            _ = renewals.tick() => {
                outgoing.push(ToCoordinator::Renew { fence: lease.clone() });
                outgoing.extend(lease.is_none().then(|| ToCoordinator::Ready { warm: warm.clone() }));
                continue;
            }
        };
        match (ToWorker::decode(&received.into_data())?, lease.clone()) {
            (ToWorker::Welcome { .. }, _) => {
                if let Some(welcomed) = welcomed.take() {
                    _ = welcomed.send(());
                }
                outgoing.push(ToCoordinator::Ready { warm: Vec::new() });
            }
            (ToWorker::Assign(assignment), None) => {
                let Request { project, source, .. } =
                    serde_json::from_str(assignment.request.get())?;
                warm.retain(|warm| warm.project != project);
                warm.extend(source.identity().map(|source| WarmWorkspace::new(project, source)));
                lease = Some(assignment.grant.clone());
                let (fence, toolchain) = (assignment.grant, workload::toolchain_digest());
                outgoing.push(ToCoordinator::Begin { fence, serial: 1, toolchain });
            }
            (ToWorker::Begun { .. }, Some(fence)) => {
                let (bytes, log_length) = (workload::LOG.to_vec(), workload::LOG.len() as u64);
                outgoing.push(ToCoordinator::Log { fence: fence.clone(), offset: 0, bytes });
                outgoing.push(ToCoordinator::Report {
                    fence,
                    outcome: workload::outcome(),
                    log_length,
                });
            }
            (ToWorker::Settled { attempt }, Some(fence)) if attempt == fence.attempt => {
                lease = None;
                outgoing.push(ToCoordinator::Ready { warm: warm.clone() });
            }
            // These answer a `Renew` or a `Ready` that crossed another message in flight.
            (ToWorker::Acknowledged | ToWorker::Assign(_) | ToWorker::Settled { .. }, _) => {}
            (other, _) => bail!("a worker was told {other:?}"),
        }
    }
}

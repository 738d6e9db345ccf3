//! A slot, which runs one command at a time: it applies its [`StateMachine`]'s effects and feeds
//! it inputs.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use toki_client::Client;
use toki_model::{IoContext, ProcessId, Result};
use toki_wire::{Hello, Protocols, ToCoordinator, ToWorker, WorkspaceAction, WorkspaceCallId};
use tokio::{
    sync::mpsc,
    task::{block_in_place, spawn_blocking},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    Effect, Input, StateMachine,
    connection::{self, ConnectionEvent, MessageSender},
    journal::JournalFile,
    run::{AttemptFolder, RunHandle},
    shared::SharedState,
    uploader::Uploader,
    workspace_calls,
};

/// The file in a slot's folder that says how to find the running command's processes.
const PROCESS_RECORD: &str = "processes";
/// How long a slot that is out of service waits between self-checks.
const CHECK_PAUSE: Duration = Duration::from_secs(5);

/// One of a worker process's `--count` slots. It has its own journal and connection, and the
/// coordinator sees it as a worker of its own.
pub(crate) struct Slot {
    shared: Arc<SharedState>,
    client: Client,
    folder: PathBuf,
    hello: Hello,
    state_machine: StateMachine<JournalFile>,
    /// The effects that have not been applied yet.
    pending: Vec<Effect>,
    /// The folder of the current attempt.
    attempt_folder: Option<AttemptFolder>,
    run: Option<RunHandle>,
    /// Present while the slot is connected.
    sender: Option<MessageSender>,
    uploader: Option<Uploader>,
}

impl Slot {
    /// Kills the processes that an earlier worker left running in the slot at `folder`.
    pub(crate) fn kill_leftovers(folder: &Path) -> Result<()> {
        let process_record = folder.join(PROCESS_RECORD);
        let killed = toki_contain::kill_leftovers(&process_record)
            .at("kill the processes of", &process_record)?;
        if killed > 0 {
            tracing::warn!("killed {killed} processes that the last worker here left running");
        }
        Ok(())
    }

    /// Opens the slot's journal, and recovers the attempt in it, if there is one.
    pub(crate) fn open(
        shared: Arc<SharedState>,
        client: Client,
        number: u16,
        folder: PathBuf,
    ) -> Result<Self> {
        let (journal, entry) = JournalFile::open(&folder.join("journal"))?;
        let attempt_folder = entry
            .as_ref()
            .map(|entry| AttemptFolder::reopen(&attempts_folder(&folder), &entry.grant.attempt));
        let (state_machine, pending) = StateMachine::start(journal, entry);
        let hello = Hello {
            protocols: Protocols::OURS,
            number,
            holder: ProcessId::from_bits(u128::from_le_bytes(toki_client::random())),
            seat: shared.seat,
            profile: shared.profile.borrow().clone(),
        };
        Ok(Self {
            shared,
            client,
            folder,
            hello,
            state_machine,
            pending,
            attempt_folder,
            run: None,
            sender: None,
            uploader: None,
        })
    }

    /// Runs the slot until it has drained, or the coordinator rejects it for good.
    pub(crate) async fn work(mut self, drain: CancellationToken) -> Result<()> {
        let (inputs, mut input_queue) = mpsc::unbounded_channel();
        let (events, mut event_queue) = mpsc::unbounded_channel();
        let mut profile = self.shared.profile.subscribe();
        let connection_task = connection::maintain(
            self.client.clone(),
            self.hello.clone(),
            self.shared.clone(),
            events,
        );
        let mut connection_task = AbortOnDropHandle::new(tokio::spawn(connection_task));
        let mut draining = std::pin::pin!(futures_util::FutureExt::fuse(drain.cancelled()));
        let mut period = Duration::from_secs(1);
        let mut next_tick = Instant::now() + period;
        loop {
            for effect in std::mem::take(&mut self.pending) {
                if !self.apply(effect, &inputs) {
                    return self.shut_down(&mut event_queue).await;
                }
            }
            let input = tokio::select! {
                Ok(()) = profile.changed(), if self.sender.is_some() => {
                    let profile = Box::new(profile.borrow_and_update().clone());
                    self.pending.push(Effect::Send(ToCoordinator::Describe(profile)));
                    continue;
                }
                Some(input) = input_queue.recv() => input,
                Some(event) = event_queue.recv() => match event {
                    ConnectionEvent::Connected { sender, lease } => {
                        (self.sender, period) = (Some(sender), lease / 3);
                        next_tick = Instant::now() + period;
                        Input::Connected
                    }
                    ConnectionEvent::Message(ToWorker::Workspaces { call, action }) => {
                        self.answer_workspace_call(call, action, inputs.clone());
                        continue;
                    }
                    ConnectionEvent::Message(message) => Input::Message(message),
                    ConnectionEvent::Disconnected => {
                        (self.sender, self.uploader, period) = (None, None, Duration::from_secs(1));
                        next_tick = Instant::now() + period;
                        Input::Disconnected
                    }
                },
                () = sleep_until(next_tick) => {
                    next_tick = Instant::now() + period;
                    Input::Tick
                }
                () = &mut draining => Input::Drain,
                rejected = &mut connection_task => return Err(rejected.unwrap_or_else(toki_model::Problem::internal)),
            };
            self.pending = match input {
                // These sync the journal to disk, which blocks.
                Input::Prepared(_) | Input::Ended(_) => {
                    block_in_place(|| self.state_machine.handle(input))
                }
                _ => self.state_machine.handle(input),
            };
        }
    }

    /// Applies one effect. Returns false if the slot is to exit.
    fn apply(&mut self, effect: Effect, inputs: &mpsc::UnboundedSender<Input>) -> bool {
        match effect {
            Effect::Send(message) => self.send(&message),
            Effect::Offer => {
                let warm = block_in_place(|| self.shared.workspaces.warm());
                self.send(&ToCoordinator::Ready { warm });
            }
            Effect::Stream { fence, offset } => {
                self.uploader = (self.sender.clone().zip(self.attempt_folder.clone())).map(
                    |(sender, attempt_folder)| {
                        Uploader::start(
                            self.client.clone(),
                            self.shared.cas.clone(),
                            sender,
                            attempt_folder,
                            fence,
                            offset,
                        )
                    },
                );
            }
            Effect::Report(outcome) => {
                if let Some(uploader) = &self.uploader {
                    uploader.report(&outcome);
                }
            }
            Effect::Prepare(assignment) => {
                let attempt_folder =
                    AttemptFolder::new(&attempts_folder(&self.folder), &assignment.grant.attempt);
                let (shared, client, process_record) = (
                    Arc::clone(&self.shared),
                    self.client.clone(),
                    self.folder.join(PROCESS_RECORD),
                );
                self.run = Some(RunHandle::start(
                    shared,
                    client,
                    *assignment,
                    attempt_folder.clone(),
                    process_record,
                    inputs.clone(),
                ));
                self.attempt_folder = Some(attempt_folder);
            }
            Effect::Spawn => {
                if let Some(run) = &self.run {
                    run.spawn();
                }
            }
            Effect::Kill(outcome) => {
                if let Some(run) = &self.run {
                    run.kill(outcome);
                }
            }
            Effect::CleanUp => {
                (self.run, self.attempt_folder, self.uploader) = (None, None, None);
                tokio::spawn(clean_up(
                    Arc::clone(&self.shared),
                    attempts_folder(&self.folder),
                    inputs.clone(),
                ));
            }
            Effect::Exit => return false,
        }
        true
    }

    /// Performs a call about the machine's workspaces on another thread, whatever the slot is doing, and
    /// sends the answer.
    fn answer_workspace_call(
        &self,
        call: WorkspaceCallId,
        action: WorkspaceAction,
        inputs: mpsc::UnboundedSender<Input>,
    ) {
        let Some(sender) = self.sender.clone() else { return };
        let (shared, client) = (Arc::clone(&self.shared), self.client.clone());
        let scratch = self.folder.join(format!("outgoing-{}", call.0));
        spawn_blocking(move || {
            let answer = workspace_calls::perform(&shared, &client, &action, &scratch);
            // An idle slot then tells the scheduler which workspaces are left.
            _ = inputs.send(Input::Tick);
            sender.send_urgent(&ToCoordinator::Workspaces { call, answer });
        });
    }

    /// Sends a message, or drops it if the slot is disconnected.
    fn send(&self, message: &ToCoordinator) {
        if let Some(sender) = &self.sender {
            sender.send_urgent(message);
        }
    }

    /// Closes the connection, and waits briefly for the `Goodbye` message to be sent.
    async fn shut_down(
        mut self,
        event_queue: &mut mpsc::UnboundedReceiver<ConnectionEvent>,
    ) -> Result<()> {
        self.uploader = None;
        if self.sender.take().is_some() {
            let closed = async {
                while !matches!(
                    event_queue.recv().await,
                    None | Some(ConnectionEvent::Disconnected)
                ) {}
            };
            _ = tokio::time::timeout(Duration::from_secs(2), closed).await;
        }
        Ok(())
    }
}

fn attempts_folder(folder: &Path) -> PathBuf {
    folder.join("attempts")
}

/// Deletes the folders of settled attempts and evicts workspaces. Sends [`Input::CleanedUp`] once the
/// worker is in service, with room for another run. So even an older coordinator, which does not know
/// of a fault, assigns the slot nothing meanwhile.
async fn clean_up(
    shared: Arc<SharedState>,
    attempts: PathBuf,
    inputs: mpsc::UnboundedSender<Input>,
) {
    loop {
        let (shared, attempts) = (Arc::clone(&shared), attempts.clone());
        let cleaned = spawn_blocking(move || {
            _ = fs::remove_dir_all(attempts);
            shared.fault().is_none() && shared.workspaces.make_room() == Ok(true)
                || shared.review_service()
        });
        if let Ok(true) = cleaned.await {
            _ = inputs.send(Input::CleanedUp);
            return;
        }
        sleep(CHECK_PAUSE).await;
    }
}

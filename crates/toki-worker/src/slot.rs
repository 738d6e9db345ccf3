//! One numbered worker: carries out its [`StateMachine`]'s effects, and feeds it what happens.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use toki_blob::create_private_folder;
use toki_client::Client;
use toki_model::{IoContext, ProcessId, Result};
use toki_wire::{Hello, Protocols, ToCoordinator};
use tokio::{
    sync::mpsc,
    task::{block_in_place, spawn_blocking},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    Effect, Input, StateMachine,
    connection::{self, News, Outlet},
    journal::JournalFile,
    run::{AttemptFolder, Run},
    uploader::Uploader,
    worker::SharedState,
};

const PROCESS_RECORD: &str = "processes";
const PAUSE_FOR_SPACE: Duration = Duration::from_secs(5);

pub(crate) struct Slot {
    site: Arc<SharedState>,
    client: Client,
    folder: PathBuf,
    hello: Hello,
    machine: StateMachine<JournalFile>,
    pending: Vec<Effect>,
    /// The files of the attempt in hand.
    papers: Option<AttemptFolder>,
    run: Option<Run>,
    outlet: Option<Outlet>,
    courier: Option<Uploader>,
}

impl Slot {
    pub(crate) fn kill_leftovers(folder: &Path) -> Result<()> {
        let record = folder.join(PROCESS_RECORD);
        let killed = toki_contain::kill_leftovers(&record).at("kill the processes of", &record)?;
        if killed > 0 {
            tracing::warn!("killed {killed} processes that the last worker here left running");
        }
        Ok(())
    }

    pub(crate) fn open(
        site: Arc<SharedState>,
        client: Client,
        number: u16,
        folder: PathBuf,
    ) -> Result<Self> {
        create_private_folder(&folder)?;
        let (journal, entry) = JournalFile::open(&folder.join("journal"))?;
        let papers =
            entry.as_ref().map(|entry| AttemptFolder::of(&attempts(&folder), &entry.grant.attempt));
        let (machine, pending) = StateMachine::start(journal, entry);
        let hello = Hello {
            protocols: Protocols::OURS,
            number,
            holder: ProcessId::from_bits(u128::from_le_bytes(toki_client::random())),
            seat: site.seat,
            profile: site.profile.borrow().clone(),
        };
        Ok(Self {
            site,
            client,
            folder,
            hello,
            machine,
            pending,
            papers,
            run: None,
            outlet: None,
            courier: None,
        })
    }

    pub(crate) async fn work(mut self, drain: CancellationToken) -> Result<()> {
        let (inputs, mut happened) = mpsc::unbounded_channel();
        let (news, mut heard) = mpsc::unbounded_channel();
        let mut profile = self.site.profile.subscribe();
        let dialling =
            connection::maintain(self.client.clone(), self.hello.clone(), self.site.clone(), news);
        let mut dialling = AbortOnDropHandle::new(tokio::spawn(dialling));
        let mut draining = std::pin::pin!(futures_util::FutureExt::fuse(drain.cancelled()));
        let mut period = Duration::from_secs(1);
        let mut next_tick = Instant::now() + period;
        loop {
            for effect in std::mem::take(&mut self.pending) {
                if !self.carry_out(effect, &inputs) {
                    return self.leave(&mut heard).await;
                }
            }
            let input = tokio::select! {
                Ok(()) = profile.changed(), if self.outlet.is_some() => {
                    self.pending.push(Effect::Send(ToCoordinator::Describe(profile.borrow_and_update().clone())));
                    continue;
                }
                Some(input) = happened.recv() => input,
                Some(news) = heard.recv() => match news {
                    News::Connected { outlet, lease } => {
                        (self.outlet, period) = (Some(outlet), lease / 3);
                        next_tick = Instant::now() + period;
                        Input::Connected
                    }
                    News::Message(message) => Input::Message(message),
                    News::Disconnected => {
                        (self.outlet, self.courier, period) = (None, None, Duration::from_secs(1));
                        next_tick = Instant::now() + period;
                        Input::Disconnected
                    }
                },
                () = sleep_until(next_tick) => {
                    next_tick = Instant::now() + period;
                    Input::Tick
                }
                () = &mut draining => Input::Drain,
                dismissed = &mut dialling => return Err(dismissed.unwrap_or_else(toki_model::Problem::internal)),
            };
            self.pending = match input {
                // These sync the journal.
                Input::Prepared(_) | Input::Ended(_) => {
                    block_in_place(|| self.machine.handle(input))
                }
                _ => self.machine.handle(input),
            };
        }
    }

    /// False if it is time to leave.
    fn carry_out(&mut self, effect: Effect, inputs: &mpsc::UnboundedSender<Input>) -> bool {
        match effect {
            Effect::Send(message) => self.outlet.iter().for_each(|outlet| outlet.say(&message)),
            Effect::Offer => {
                let warm = block_in_place(|| self.site.workspaces.warm());
                let ready = ToCoordinator::Ready { warm };
                self.outlet.iter().for_each(|outlet| outlet.say(&ready));
            }
            Effect::Stream { fence, offset } => {
                self.courier =
                    (self.outlet.clone().zip(self.papers.clone())).map(|(outlet, papers)| {
                        Uploader::start(
                            self.client.clone(),
                            self.site.cas.clone(),
                            outlet,
                            papers,
                            fence,
                            offset,
                        )
                    });
            }
            Effect::Report(outcome) => {
                self.courier.iter().for_each(|courier| courier.report(&outcome))
            }
            Effect::Prepare(assignment) => {
                let papers = AttemptFolder::new(&attempts(&self.folder), &assignment.grant.attempt);
                let (site, client, record) =
                    (Arc::clone(&self.site), self.client.clone(), self.folder.join(PROCESS_RECORD));
                self.run = Some(Run::start(
                    site,
                    client,
                    *assignment,
                    papers.clone(),
                    record,
                    inputs.clone(),
                ));
                self.papers = Some(papers);
            }
            Effect::Spawn => self.run.iter().for_each(Run::spawn),
            Effect::Kill(outcome) => self.run.iter().for_each(|run| run.kill(outcome.clone())),
            Effect::Rest => {
                (self.run, self.papers, self.courier) = (None, None, None);
                tokio::spawn(rest(Arc::clone(&self.site), attempts(&self.folder), inputs.clone()));
            }
            Effect::Exit => return false,
        }
        true
    }

    /// Lets the goodbye go out.
    async fn leave(mut self, heard: &mut mpsc::UnboundedReceiver<News>) -> Result<()> {
        self.courier = None;
        if self.outlet.take().is_some() {
            let closed =
                async { while !matches!(heard.recv().await, None | Some(News::Disconnected)) {} };
            _ = tokio::time::timeout(Duration::from_secs(2), closed).await;
        }
        Ok(())
    }
}

fn attempts(folder: &Path) -> PathBuf {
    folder.join("attempts")
}

async fn rest(site: Arc<SharedState>, attempts: PathBuf, inputs: mpsc::UnboundedSender<Input>) {
    let mut paused = false;
    loop {
        let (site, attempts) = (Arc::clone(&site), attempts.clone());
        let tidied = spawn_blocking(move || {
            _ = fs::remove_dir_all(attempts);
            // A failed eviction must not stop the work: the next run meets the cause and names it.
            let has_room =
                site.workspaces.make_room().inspect_err(|problem| tracing::warn!("{problem}"));
            has_room.unwrap_or(true)
        });
        if let Ok(true) = tidied.await {
            _ = inputs.send(Input::Rested);
            return;
        }
        if !std::mem::replace(&mut paused, true) {
            tracing::warn!("the disk is too full to start a command; paused until there is space");
        }
        sleep(PAUSE_FOR_SPACE).await;
    }
}

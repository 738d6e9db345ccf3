//! The pool of jobs that a machine's Cargo commands share, as tokens of a GNU make jobserver.
//!
//! Each Cargo may run one job without a token, so the pool has one token fewer than the machine has
//! cores, and no command ever waits for another. Each command has a pipe of its own, so the pool
//! knows how many tokens it has, and gets exactly those back however the command ends. A pipe does
//! not show whether anybody waits to read it, so the unused tokens go round the pipes in turn.

use std::{collections::VecDeque, io, path::Path, sync::Arc, thread, time::Duration};

use parking_lot::Mutex;
use toki_cargo::Invocation;
use toki_contain::{JOBSERVER_VARIABLE, Launch, TokenPipe};

/// How long an unused token stays in one command's pipe while another command runs.
const TURN: Duration = Duration::from_millis(5);

/// A machine's pool of jobs.
pub(crate) struct JobPool(Arc<Mutex<Tokens>>);

/// A command's membership of the pool. Dropping it returns all of the command's tokens, so it must
/// outlive the command's processes.
pub(crate) struct Membership {
    tokens: Arc<Mutex<Tokens>>,
    id: u64,
}

/// The account of which command has how many tokens.
struct Tokens {
    cores: usize,
    /// In the order in which they are offered tokens.
    members: VecDeque<Member>,
    next_id: u64,
    /// Whether a thread is moving the unused tokens round.
    is_circulating: bool,
}

/// One command in the pool.
struct Member {
    id: u64,
    /// Absent where no pipe can be made; the command has a fixed number of jobs then.
    pipe: Option<TokenPipe>,
    /// The tokens that are in its pipe, or that its processes hold.
    lent: usize,
}

impl JobPool {
    pub(crate) fn new(cores: usize) -> Self {
        let tokens = Tokens { cores, members: VecDeque::new(), next_id: 0, is_circulating: false };
        Self(Arc::new(Mutex::new(tokens)))
    }

    /// Adds the command that `launch` will start, through a new pipe at `path`. Where there can be
    /// no pipe, as on Windows, it gets the cores divided by the number of commands in the pool.
    pub(crate) fn join(&self, launch: &mut Launch, path: &Path) -> Membership {
        let pipe = TokenPipe::create(path).inspect_err(|error| {
            if error.kind() != io::ErrorKind::Unsupported {
                tracing::warn!("the command gets a fixed number of jobs: {error}");
            }
        });
        let mut tokens = self.0.lock();
        match &pipe {
            Ok(pipe) => launch.jobserver = Some(pipe.path().to_owned()),
            Err(_) => {
                let jobs = tokens.cores.div_ceil(tokens.members.len() + 1);
                launch.environment.push(("CARGO_BUILD_JOBS".into(), jobs.to_string().into()));
            }
        }
        let id = tokens.add(pipe.ok());
        if tokens.is_contended() && !std::mem::replace(&mut tokens.is_circulating, true) {
            let tokens = Arc::clone(&self.0);
            thread::spawn(move || circulate(&tokens));
        }
        Membership { tokens: Arc::clone(&self.0), id }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.tokens.lock().remove(self.id);
    }
}

/// Moves the unused tokens on at every turn, until at most one command can use them.
fn circulate(tokens: &Mutex<Tokens>) {
    loop {
        thread::sleep(TURN);
        let mut tokens = tokens.lock();
        tokens.is_circulating = tokens.is_contended();
        if !tokens.is_circulating {
            return;
        }
        tokens.deal();
    }
}

impl Tokens {
    fn add(&mut self, pipe: Option<TokenPipe>) -> u64 {
        self.next_id += 1;
        self.members.push_back(Member { id: self.next_id, pipe, lent: 0 });
        self.deal();
        self.next_id
    }

    fn remove(&mut self, id: u64) {
        self.members.retain(|member| member.id != id);
        self.deal();
    }

    fn is_contended(&self) -> bool {
        self.cores > 1 && self.members.iter().filter(|member| member.pipe.is_some()).count() > 1
    }

    /// Takes the unused tokens out of the pipes, and divides all free ones among the members. The
    /// remainder goes to different members each time.
    fn deal(&mut self) {
        let members = self.members.iter_mut();
        let mut members: Vec<_> =
            members.filter_map(|it| Some((it.pipe.as_ref()?, &mut it.lent))).collect();
        let mut free = self.cores - 1;
        for (pipe, lent) in &mut members {
            // A byte beyond those lent stands for the job that needs no token. It must stay, or the
            // process that wrote it could wait for ever to get it back.
            **lent -= pipe.take(**lent);
            free -= **lent;
        }
        let count = members.len();
        for (index, (pipe, lent)) in members.into_iter().enumerate() {
            *lent += pipe.put(free / count + usize::from(index < free % count));
        }
        self.members.rotate_left(free.checked_rem(count).unwrap_or(0));
    }
}

/// Whether the command is Cargo's, and leaves its number of jobs open. Under a jobserver, Cargo
/// would ignore the number that it was given, or that it derives from a limit on processors.
pub(crate) fn can_join(invocation: &Invocation, launch: &Launch) -> bool {
    let Some(cargo) = invocation.cargo() else { return false };
    let Ok(config) = cargo.config() else { return false };
    let is_set = |name| config.environment().get(name).is_some();
    !(launch.limits.cpu_millis.is_some()
        || cargo.args().has("--jobs")
        || cargo.args().has("--build-jobs")
        || config.get(&["build", "jobs"]).is_some()
        || [JOBSERVER_VARIABLE, "MAKEFLAGS", "MFLAGS"].into_iter().any(is_set))
}

#[cfg(all(test, unix))]
mod tests {
    use std::{
        fs::File,
        io::{Read, Write},
    };

    use tempfile::TempDir;

    use super::*;

    /// A pool with no thread, so that the test decides when a turn passes.
    struct Machine(Tokens, TempDir);

    impl Machine {
        fn new(cores: usize) -> Self {
            let members = VecDeque::new();
            let tokens = Tokens { cores, members, next_id: 0, is_circulating: false };
            Self(tokens, TempDir::new().unwrap())
        }

        /// Starts a command, and returns its id and its end of the pipe.
        fn start(&mut self) -> (u64, File) {
            let path = self.1.path().join(self.0.next_id.to_string());
            let id = self.0.add(Some(TokenPipe::create(&path).unwrap()));
            (id, File::options().read(true).write(true).open(path).unwrap())
        }

        /// Lets a command take every token that it is offered in twenty turns, and returns how many.
        fn take_all(&mut self, mut pipe: &File) -> usize {
            let in_one_turn = |_| {
                self.0.deal();
                // The extra byte keeps the read from blocking.
                pipe.write_all(b"+").unwrap();
                pipe.read(&mut [0; 64]).unwrap() - 1
            };
            (0..20).map(in_one_turn).sum()
        }
    }

    #[test]
    fn a_build_gets_every_core_beside_commands_that_use_none() {
        for cores in [1, 2, 3, 16] {
            let mut machine = Machine::new(cores);
            let commands = [(); 4].map(|()| machine.start());
            assert_eq!(machine.take_all(&commands[2].1), cores - 1);
            assert_eq!(machine.take_all(&commands[0].1), 0);
        }
    }

    #[test]
    fn exactly_the_tokens_of_a_killed_command_come_back_while_another_holds_its_own() {
        let mut machine = Machine::new(8);
        let [(killed, killed_pipe), (_, mut holder), (_, waiter)] =
            [(); 3].map(|()| machine.start());
        assert_eq!(machine.take_all(&holder), 7);
        holder.write_all(b"||||").unwrap();
        assert_eq!(machine.take_all(&killed_pipe), 4);
        assert_eq!(machine.take_all(&waiter), 0);
        machine.0.remove(killed);
        assert_eq!(machine.take_all(&waiter), 4);
    }

    #[test]
    fn a_token_that_was_never_lent_stays_with_the_command_that_wrote_it() {
        let mut machine = Machine::new(1);
        let [(_, mut giver), (_, other)] = [(); 2].map(|()| machine.start());
        giver.write_all(b"+").unwrap();
        assert_eq!((machine.take_all(&other), machine.take_all(&giver)), (0, 1));
    }
}

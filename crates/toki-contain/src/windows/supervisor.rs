//! The supervisor process on Windows. It starts the command, waits for an exit, a time-out or a
//! cancellation, kills what is left in the job, and reports.
//!
//! Anonymous pipes cannot be polled, so each event that is waited for has its own thread.

use std::{
    fs::File,
    io::{self, Read},
    os::windows::{
        io::{AsHandle, AsRawHandle},
        process::CommandExt,
    },
    path::Path,
    process::{Child, Stdio},
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread::{self, JoinHandle},
    time::Instant,
};

use windows_sys::{
    Win32::{
        Foundation::{FALSE, HANDLE, NTSTATUS, RtlNtStatusToDosError, TRUE},
        Storage::FileSystem::{FILE_TYPE_PIPE, GetFileType},
        System::{Console::SetConsoleCtrlHandler, Threading::CREATE_SUSPENDED},
    },
    core::BOOL,
};

use super::{
    detach::make_handles_uninheritable,
    job::{Job, Selector},
    limits::MemoryWatcher,
};
use crate::{
    Boundary, End, ExitReport, Stream,
    launch::LaunchPlan,
    message::{self, SupervisorMessage},
    record::ProcessRecord,
};

const CHUNK: usize = 64 << 10;

/// The variable that names the `mspdbsrv.exe` through which MSVC's tools write debug information.
///
/// The first tool that needs a server starts it, in its own job, and every tool with the same value
/// shares it. So each job has its own value, or killing one would break the links of others.
const PDB_SERVER_VARIABLE: &str = "_MSPDBSRV_ENDPOINT_";

pub(crate) fn supervise() -> io::Result<()> {
    // Someone who starts a supervisor by hand gets an error, not a wait for input.
    // SAFETY: a handle that is not open only gives an unknown type.
    if unsafe { GetFileType(io::stdin().as_raw_handle()) } != FILE_TYPE_PIPE {
        return Err(io::Error::other("its input is not a pipe"));
    }
    ignore_console_events();
    make_handles_uninheritable();
    let worker =
        WorkerChannel(Arc::new(Mutex::new(io::stdout().as_handle().try_clone_to_owned()?.into())));
    worker.send(&SupervisorMessage::from_outcome(run(&worker)))
}

fn run(worker: &WorkerChannel) -> io::Result<ExitReport> {
    let plan = message::receive_plan(io::stdin())?;
    let (job, selector) = Job::create()?;
    let mut record = ProcessRecord::create(Path::new(&plan.record))?;
    record.add(selector)?;
    let limits = job.limit(plan.limits)?;
    let (exit, endings) = mpsc::channel();
    let on_memory_limit = exit.clone();
    let on_limit = move || _ = on_memory_limit.send(Ok(End::OutOfMemory));
    let watcher = limits.memory_bytes.map(|_| MemoryWatcher::start(&job, on_limit)).transpose()?;
    let started = Instant::now();
    let mut main = start(&plan, &job, selector)?;
    let main_pid = main.id();
    // If the worker has died, the wait below finds out.
    _ = worker.send(&SupervisorMessage::Started);

    let relays = [
        worker.relay(Stream::Stdout, main.stdout.take().expect("it is piped")),
        worker.relay(Stream::Stderr, main.stderr.take().expect("it is piped")),
    ];
    let on_close = exit.clone();
    thread::spawn(move || {
        exit.send(main.wait().map(|status| End::Exited(status.code().expect("Windows has one"))))
    });
    thread::spawn(move || {
        _ = io::stdin().read(&mut [0]);
        on_close.send(Ok(End::Killed))
    });
    let timeout = plan.timeout.saturating_sub(started.elapsed());
    let end = endings.recv_timeout(timeout).unwrap_or(Ok(End::TimedOut))?;
    let wall = started.elapsed();
    let out_of_memory = watcher.map_or(Ok(false), MemoryWatcher::finish)?;

    let killed = job.kill_all()?;
    record.remove();
    for relay in relays {
        relay.join().expect("a relay does not panic")?;
    }
    Ok(ExitReport {
        end: if out_of_memory { End::OutOfMemory } else { end },
        boundary: Boundary::JobObject,
        leftovers: killed.iter().filter(|pid| **pid != main_pid).count() as u32,
        survivors: 0,
        limits,
        task_limit_hit: false,
        throttled: None,
        usage: job.usage(wall),
    })
}

/// Starts the command.
///
/// The command is created inside the supervisor's own job, so that it never exists outside one.
/// Before its first instruction it also joins `job`, which is measured and killed on its own.
fn start(plan: &LaunchPlan, job: &Job, selector: Selector) -> io::Result<Child> {
    Job::create()?.0.enter()?;
    let mut command = plan.command();
    command.env(PDB_SERVER_VARIABLE, selector.name());
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).creation_flags(CREATE_SUSPENDED);
    let main = command.spawn().map_err(|cause| plan.start_error(cause))?;
    job.adopt(&main)?;
    resume(&main)?;
    Ok(main)
}

/// Resumes a suspended process. `ResumeThread` would need a handle that the standard library does
/// not give out.
fn resume(child: &Child) -> io::Result<()> {
    #[link(name = "ntdll")]
    unsafe extern "system" {
        fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
    }
    // SAFETY: the handle is open, and any status may be translated.
    match unsafe { RtlNtStatusToDosError(NtResumeProcess(child.as_raw_handle())) } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code.cast_signed())),
    }
}

/// Makes this process ignore Ctrl-C, which the command may send to the console that they share.
fn ignore_console_events() {
    extern "system" fn ignore(_event: u32) -> BOOL {
        TRUE
    }
    // SAFETY: the handler does nothing.
    unsafe {
        // Unlike a handler, the setting that ignores Ctrl-C would be inherited.
        SetConsoleCtrlHandler(None, FALSE);
        SetConsoleCtrlHandler(Some(ignore), TRUE);
    }
}

/// The channel to the worker.
#[derive(Clone)]
struct WorkerChannel(Arc<Mutex<File>>);

impl WorkerChannel {
    fn send(&self, message: &SupervisorMessage) -> io::Result<()> {
        message.send(&*self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Starts a thread that sends a stream to the worker until it ends, which is when the job is
    /// empty.
    fn relay(
        &self,
        stream: Stream,
        mut pipe: impl Read + Send + 'static,
    ) -> JoinHandle<io::Result<()>> {
        let worker = self.clone();
        thread::spawn(move || {
            let mut buffer = vec![0; CHUNK];
            while let length @ 1.. = pipe.read(&mut buffer)? {
                worker.send(&SupervisorMessage::Output(stream, buffer[..length].to_vec()))?;
            }
            Ok(())
        })
    }
}

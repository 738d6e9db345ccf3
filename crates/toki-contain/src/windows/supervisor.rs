//! The supervisor's life: start the command, wait for a reason to stop, clear the job, report.
//!
//! These pipes cannot be polled, so each thing that is waited for has a thread.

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

use super::{detach::keep_handles_private, job::Job, limits::MemoryAlarm};
use crate::{
    Boundary, End, Report, Stream,
    launch::Plan,
    message::{self, Message},
    record::Record,
};

const CHUNK: usize = 64 << 10;

pub(crate) fn supervise() -> io::Result<()> {
    // Someone who starts a supervisor by hand gets an error, not a wait for input.
    // SAFETY: a handle that is not open only gives an unknown type.
    if unsafe { GetFileType(io::stdin().as_raw_handle()) } != FILE_TYPE_PIPE {
        return Err(io::Error::other("its input is not a pipe"));
    }
    outlast_console_events();
    keep_handles_private();
    let worker =
        Worker(Arc::new(Mutex::new(io::stdout().as_handle().try_clone_to_owned()?.into())));
    worker.tell(&Message::last(run(&worker)))
}

fn run(worker: &Worker) -> io::Result<Report> {
    let plan = message::take_order(io::stdin())?;
    let (job, clue) = Job::create()?;
    let mut record = Record::create(Path::new(&plan.record))?;
    record.add(clue)?;
    let limits = job.limit(plan.limits)?;
    let (exit, endings) = mpsc::channel();
    let starve = exit.clone();
    let ring = move || _ = starve.send(Ok(End::OutOfMemory));
    let alarm = limits.memory_bytes.map(|_| MemoryAlarm::set(&job, ring)).transpose()?;
    let started = Instant::now();
    let mut main = start(&plan, &job)?;
    let main_pid = main.id();
    // If the worker has died, the wait below finds out.
    _ = worker.tell(&Message::Started);

    let relays = [
        worker.relay(Stream::Stdout, main.stdout.take().expect("it is piped")),
        worker.relay(Stream::Stderr, main.stderr.take().expect("it is piped")),
    ];
    let hang_up = exit.clone();
    thread::spawn(move || {
        exit.send(main.wait().map(|status| End::Exited(status.code().expect("Windows has one"))))
    });
    thread::spawn(move || {
        _ = io::stdin().read(&mut [0]);
        hang_up.send(Ok(End::Killed))
    });
    let timeout = plan.timeout.saturating_sub(started.elapsed());
    let end = endings.recv_timeout(timeout).unwrap_or(Ok(End::TimedOut))?;
    let wall = started.elapsed();
    let out_of_memory = alarm.map_or(Ok(false), MemoryAlarm::has_rung)?;

    let killed = job.kill_all()?;
    record.remove();
    for relay in relays {
        relay.join().expect("a relay does not panic")?;
    }
    Ok(Report {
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

/// The command is created inside the supervisor's own job, so that it never exists outside one.
/// Before its first instruction it also joins `job`, which is measured and killed on its own.
fn start(plan: &Plan, job: &Job) -> io::Result<Child> {
    Job::create()?.0.enter()?;
    let mut command = plan.command();
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).creation_flags(CREATE_SUSPENDED);
    let main = command.spawn().map_err(|cause| plan.not_started(cause))?;
    job.adopt(&main)?;
    resume(&main)?;
    Ok(main)
}

/// `ResumeThread` needs a handle that the standard library does not give out.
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

/// The command shares this console, and may send Ctrl-C to all of it.
fn outlast_console_events() {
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
struct Worker(Arc<Mutex<File>>);

impl Worker {
    fn tell(&self, message: &Message) -> io::Result<()> {
        message.send(&*self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Passes a stream on until its end, which comes when the job is empty.
    fn relay(
        &self,
        stream: Stream,
        mut pipe: impl Read + Send + 'static,
    ) -> JoinHandle<io::Result<()>> {
        let worker = self.clone();
        thread::spawn(move || {
            let mut buffer = vec![0; CHUNK];
            while let length @ 1.. = pipe.read(&mut buffer)? {
                worker.tell(&Message::Output(stream, buffer[..length].to_vec()))?;
            }
            Ok(())
        })
    }
}

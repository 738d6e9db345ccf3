//! Runs a command under a collector, as a worker does, and saves the evidence and its findings.
//!
//! `collect FOLDER PROGRAM ARGS…` takes the current folder for the repository's root. It writes
//! `evidence.json`, `findings.json` and `junit.xml` in FOLDER, and reads `selection.json` there if
//! it exists. The tests use it in place of `toki`.

use std::{
    env,
    error::Error,
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    path::PathBuf,
    process::{self, ExitCode, Stdio},
    sync::Mutex,
    thread,
};

use toki_cargo::{Invocation, StartingPoint, environment_as_text};
use toki_evidence::{Collector, Run, SuitePlan, intercept, read_selection, write_junit};
use toki_model::{Command, Environment, Exit, Stream};

fn main() -> Result<ExitCode, Box<dyn Error>> {
    if let Some(code) = intercept() {
        return Ok(code);
    }
    let mut args = env::args().skip(1);
    let (folder, program) =
        args.next().zip(args.next()).ok_or("usage: collect FOLDER PROGRAM ARGS…")?;
    let (folder, root) = (std::path::absolute(PathBuf::from(folder))?, env::current_dir()?);
    fs::create_dir_all(&folder)?;
    let scratch = tempfile::tempdir_in(&folder)?;
    let manifest = folder.join("selection.json");
    let selection = manifest.exists().then(|| read_selection(&manifest)).transpose()?;
    let (variables, declared) = (Vec::from_iter(env::vars_os()), &Environment::default());
    let start =
        StartingPoint { directory: &root, environment: &environment_as_text(&variables), declared };
    let collector = Collector::start(Run {
        invocation: &Invocation::resolve(&Command::new(&program, args), start),
        root: &root,
        source_folder: &root,
        mount: None,
        environment: &variables,
        declared,
        test_variables: &Environment::default(),
        selection: selection.as_ref(),
        suites: &SuitePlan::default(),
        scratch: scratch.path(),
        // Nothing holds the next command to this toolchain, so nothing is kept for it.
        cache: &scratch.path().join("cache"),
        helper: &env::current_exe()?,
        stdout_is_terminal: false,
        stderr_is_terminal: false,
    })?;

    let mut command = process::Command::new(&collector.command().program);
    command
        .args(&collector.command().args)
        .env_clear()
        .envs(collector.environment().iter().cloned());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let mut child = command.spawn()?;
    let (stdout, stderr, collector) =
        (child.stdout.take(), child.stderr.take(), Mutex::new(collector));
    let status = thread::scope(|scope| {
        scope.spawn(|| relay(stdout, Stream::Stdout, &collector));
        scope.spawn(|| relay(stderr, Stream::Stderr, &collector));
        let status = child.wait();
        // What the tests left behind would keep the pipes open.
        #[cfg(unix)]
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&child),
            rustix::process::Signal::KILL,
        );
        status
    });
    let code = status?.code().ok_or("the command was killed")?;

    let collector = collector.into_inner().expect("no relay panicked");
    let evidence = collector.finish(Exit::exited(code), &mut print).evidence;
    serde_json::to_writer(BufWriter::new(File::create(folder.join("evidence.json"))?), &evidence)?;
    fs::write(folder.join("findings.json"), serde_json::to_string(&evidence.findings())? + "\n")?;
    write_junit(&evidence, File::create(folder.join("junit.xml"))?)?;
    Ok(ExitCode::from(u8::try_from(code)?))
}

fn relay(pipe: Option<impl Read>, stream: Stream, collector: &Mutex<Collector>) {
    let (mut pipe, mut buffer) = (pipe.expect("the stream is piped"), vec![0; 1 << 16]);
    while let Ok(length @ 1..) = pipe.read(&mut buffer) {
        collector.lock().expect("no relay panicked").filter(stream, &buffer[..length], &mut print);
    }
}

fn print(stream: Stream, bytes: &[u8]) {
    _ = match stream {
        Stream::Stdout => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        Stream::Stderr => io::stderr().write_all(bytes),
    };
}

//! The child program of the tests. Its arguments make it a supervisor, a worker, a command or one of
//! a command's descendants.

use std::{
    env,
    fs::File,
    hint::black_box,
    io::{self, Read, Write},
    process::{self, Command, ExitCode, Stdio},
    thread,
    time::{Duration, Instant},
};

use toki_contain::{Containment, Launch, Limits, Mount, Running, SUPERVISE, Stream, Supervisor};

/// How long a waiting process lives, which limits what a failed test leaves behind.
const LIFETIME: Duration = Duration::from_secs(120);

fn main() -> io::Result<ExitCode> {
    let args: Vec<String> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [SUPERVISE] => return Ok(toki_contain::supervise()),
        ["exit", code] => process::exit(code.parse().map_err(io::Error::other)?),
        ["args", ref rest @ ..] => println!("{rest:?}"),
        ["environment"] => {
            for (name, value) in env::vars() {
                println!("{name}={value}");
            }
        }
        ["directory"] => println!("{}", env::current_dir()?.display()),
        ["copy-input"] => _ = io::copy(&mut io::stdin(), &mut io::stdout())?,
        ["print", path] => print(path)?,
        ["flood"] => loop {
            io::stdout().write_all(&[b'x'; 4096])?;
        },
        ["establish"] => println!("{:?}", Containment::establish().boundary()),
        ["allocate", mebibytes] => allocate(mebibytes.parse().map_err(io::Error::other)?),
        ["spin"] => {
            let started = Instant::now();
            while started.elapsed() < Duration::from_secs(1) {}
        }
        ["threads", most] => println!("{}", start_threads(most.parse().map_err(io::Error::other)?)),
        ["write", path] => File::create(path)?.write_all(&vec![1; 1 << 20])?,
        ["ignoring", ref mode @ ..] => _ = test_child(mode)?.status()?,
        ["family", "exit"] => start_family()?,
        ["family", "print", path] => start_family().and_then(|()| print(path))?,
        ["family", "stay"] => start_family().and_then(|()| linger(io::stdout()))?,
        ["linger"] => linger(io::stderr())?,
        ["escape"] => {
            #[cfg(unix)]
            rustix::process::setsid()?;
            linger(io::stderr())?;
        }
        ["orphan"] => _ = test_child(&["escape"])?.env_clear().spawn()?,
        ["worker", ref command @ ..] => relay(start(command, None, LIFETIME)?)?,
        ["mounting-worker", path, ref command @ ..] => {
            let mount = Mount { folder: env::current_dir()?, path: path.into() };
            relay(start(command, Some(mount), LIFETIME)?)?;
        }
        ["check-mount"] => {
            let supervisor = toki_contain::own_executable()?;
            println!(
                "{:?}",
                Containment::establish().check_mount(&supervisor, &env::current_dir()?)
            );
        }
        #[cfg(unix)]
        ["frozen-worker", ref command @ ..] => {
            let running = start(command, None, Duration::from_millis(300))?;
            signal_hook::low_level::raise(libc::SIGSTOP)?;
            relay(running)?;
        }
        ["daemon", ref command @ ..] => {
            let args: Vec<_> = command.iter().map(Into::into).collect();
            let log = File::create("log")?;
            let daemon =
                toki_contain::spawn_daemon(&env::current_exe()?, &args, ".".as_ref(), log)?;
            println!("{}", daemon.id());
        }
        #[cfg(target_os = "linux")]
        ["raw-calls"] => {
            use rustix::fs::{Mode, OFlags, open, openat};
            let folder = open("folder", OFlags::PATH, Mode::empty())?;
            _ = openat(folder, "x".repeat(200) + &"/x".repeat(400), OFlags::RDONLY, Mode::empty());
            _ = open("/proc/self/cwd/own", OFlags::RDONLY, Mode::empty());
            // This fails with no privilege, and changes nothing with it.
            _ = rustix::process::chroot("/");
        }
        #[cfg(target_os = "linux")]
        ["use-paths", how, ref paths @ ..] => {
            for path in paths {
                println!("{path}: {:?}", use_path(how, path).map_err(|it| it.raw_os_error()));
            }
        }
        ["await-release"] => {
            let _alive = announce(io::stdout())?;
            File::open("release")?.lock_shared()?;
        }
        _ => return Err(io::Error::other(format!("no such mode: {args:?}"))),
    }
    Ok(ExitCode::SUCCESS)
}

/// Uses a path in one way, and describes what it found.
#[cfg(target_os = "linux")]
fn use_path(how: &str, path: &str) -> io::Result<String> {
    use std::fs;
    let describe = |file: fs::Metadata| format!("{:?} {}", file.permissions(), file.is_file());
    match how {
        "resolve" => fs::canonicalize(path).map(|found| found.display().to_string()),
        "examine" => fs::metadata(path).map(describe),
        "examine-link" => fs::symlink_metadata(path).map(describe),
        "read" => fs::read_to_string(path),
        "write" => fs::write(path, "new").and_then(|()| fs::metadata(path)).map(describe),
        "link" => fs::hard_link(path, env::var("LINK").unwrap_or_default()).map(|()| how.into()),
        "remove" => fs::remove_file(path).map(|()| how.into()),
        _ => Ok(format!("{:?}", rustix::fs::stat(path)?.st_mode)),
    }
}

fn print(path: &str) -> io::Result<()> {
    let bytes = std::fs::read(path)?;
    io::stdout().write_all(&bytes)?;
    io::stdout().flush()?;
    io::stderr().write_all(&bytes)
}

fn allocate(mebibytes: usize) {
    black_box((0..mebibytes).map(|_| vec![1_u8; 1 << 20]).collect::<Vec<_>>());
}

/// Starts up to `most` threads, and returns how many the system allowed.
fn start_threads(most: usize) -> usize {
    (0..most).map_while(|_| thread::Builder::new().spawn(|| thread::sleep(LIFETIME)).ok()).count()
}

fn test_child(args: &[&str]) -> io::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(args);
    Ok(command)
}

/// Leaves three processes that hold standard output: a child, a child in a session of its own, and
/// a grandchild in another that has lost its parent and its environment.
fn start_family() -> io::Result<()> {
    for mode in ["linger", "escape", "orphan"] {
        let mut child = test_child(&[mode])?.stderr(Stdio::piped()).spawn()?;
        child.stderr.as_mut().expect("it is piped").read_exact(&mut [0; "ready\n".len()])?;
        if mode == "orphan" {
            child.wait()?;
        }
    }
    #[cfg(unix)]
    std::fs::write("supervisor", std::os::unix::process::parent_id().to_string())?;
    Ok(())
}

/// Prints `ready`, and then sleeps for [`LIFETIME`].
fn linger(to: impl Write) -> io::Result<()> {
    let _alive = announce(to)?;
    thread::sleep(LIFETIME);
    Ok(())
}

/// Takes the lock by which a test sees that this process lives, and prints `ready`.
fn announce(mut to: impl Write) -> io::Result<File> {
    let alive = File::open("alive")?;
    alive.lock_shared()?;
    to.write_all(b"ready\n")?;
    Ok(alive)
}

/// Starts a contained command, as a worker would.
fn start(command: &[&str], mount: Option<Mount>, timeout: Duration) -> io::Result<Running> {
    // A real worker catches these signals and lets its runs finish.
    #[cfg(unix)]
    for signal in [libc::SIGINT, libc::SIGTERM] {
        signal_hook::flag::register(signal, std::sync::Arc::default())?;
    }
    let (program, args) = command.split_first().expect("a worker needs a command");
    let launch = Launch {
        program: program.into(),
        args: args.iter().map(Into::into).collect(),
        directory: ".".into(),
        mount,
        environment: env::vars_os().collect(),
        jobserver: None,
        timeout,
        limits: Limits::default(),
        record: "worker-record".into(),
    };
    Containment::establish()
        .spawn(Supervisor::start(&toki_contain::own_executable()?, None)?, launch)
}

/// Copies the command's output to this process's, and then prints how it ended.
fn relay(running: Running) -> io::Result<()> {
    let report = running.wait(|stream, bytes| {
        let written = match stream {
            Stream::Stdout => io::stdout().write_all(bytes),
            Stream::Stderr => io::stderr().write_all(bytes),
        };
        written.expect("the test reads the output");
    })?;
    println!("{:?}", report.end);
    Ok(())
}

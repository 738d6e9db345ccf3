//! A `git.exe` that runs Linux's Git, in place of Git for Windows.
//!
//! It turns paths on drive C into Linux's, and prints those of `rev-parse` as Git for Windows does.
//! `LINUX_GIT` is the path of Linux's Git, and `LINUX_DRIVE_C` that of the drive.

use std::{
    env,
    error::Error,
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    process::{self, Command, Stdio},
    thread,
    time::Duration,
};

/// Runs a command with its streams and exit status in the folder `$0`. Under Wine, a Linux program
/// can neither use a Windows pipe nor be waited for.
const SCRIPT: &str = r#"/usr/bin/env -i "$@" <"$0/stdin" >"$0/stdout" 2>"$0/stderr"
echo $? >"$0/status""#;

fn main() -> Result<(), Box<dyn Error>> {
    let drive = env::var("LINUX_DRIVE_C")?;
    let args = Vec::from_iter(env::args().skip(1));
    let has = |word| args.iter().any(|arg| arg == word);
    let folder = PathBuf::from(format!(r"C:\windows\temp\git-{}", process::id()));
    // A killed process with the same id may have left it.
    _ = fs::remove_dir_all(&folder);
    fs::create_dir(&folder)?;

    let mut input = File::create(folder.join("stdin"))?;
    if has("--stdin-paths") {
        for line in io::stdin().lines() {
            writeln!(input, "{}", for_linux(&line?, &drive))?;
        }
    } else {
        io::copy(&mut io::stdin(), &mut input)?;
    }
    drop(input);

    let variables = env::vars().filter(|(name, _)| name.starts_with("GIT_"));
    let words = ([folder.display().to_string()].into_iter())
        .chain(variables.map(|(name, value)| format!("{name}={value}")))
        .chain([env::var("LINUX_GIT")?])
        .chain(args.iter().cloned());
    let mut shell = Command::new(r"Z:\bin\sh");
    shell.args(["-c", SCRIPT]).args(words.map(|word| for_linux(&word, &drive)));
    shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let status = loop {
        let text = fs::read_to_string(folder.join("status")).unwrap_or_default();
        match text.strip_suffix('\n') {
            Some(status) => break status.parse()?,
            None => thread::sleep(Duration::from_millis(2)),
        }
    };

    let mut output = fs::read(folder.join("stdout"))?;
    if has("rev-parse") {
        output = String::from_utf8(output)?.replace(&drive, "C:").into();
    }
    io::stdout().write_all(&output)?;
    io::stdout().flush()?;
    io::stderr().write_all(&fs::read(folder.join("stderr"))?)?;
    fs::remove_dir_all(folder)?;
    process::exit(status)
}

/// Rewrites the path that ends a word, or the paths in Git's quotes that `;` joins.
fn for_linux(word: &str, drive: &str) -> String {
    if word.starts_with(r".\") {
        return word.replace('\\', "/");
    }
    let Some(start) = [r"C:\", "C:/"].iter().filter_map(|root| word.find(root)).min() else {
        return word.to_owned();
    };
    let (before, paths) = word.split_at(start);
    let paths = match before.ends_with('"') {
        true => paths.replace(r"\134", "/").replace(r#"";""#, r#"":""#),
        false => paths.replace('\\', "/"),
    };
    before.to_owned() + &paths.replace("C:/", &format!("{drive}/"))
}

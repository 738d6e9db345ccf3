//! Tests one commit of a repository that the workers offer, and prints the output as it comes.
//!
//! ```text
//! export TOKI_TOKEN=$(toki token --role client --name releases)
//! cargo run -p toki-client --example test_commit -- shop $(git rev-parse HEAD)
//! ```

use std::{env, error::Error, io::Write, process::ExitCode};

use toki_client::{Backoff, Client, Credential, Follower, Submitted, is_transient};
use toki_model::{Command, Request, Source, Summary, WorkspaceMode};
use toki_wire::{Cursor, Event, LogFrame, LogReader, Origin, Submission, Token};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let (Ok(token), [repository, commit]) = (env::var("TOKI_TOKEN"), &arguments[..]) else {
        return Err("usage: TOKI_TOKEN=… test_commit REPOSITORY COMMIT".into());
    };
    let summary = test_commit(&token, repository, commit, &mut std::io::stdout()).await?;
    if let Some(problem) = summary.problem() {
        eprintln!("{problem}");
    }
    Ok(ExitCode::from(u8::try_from(summary.exit_status()).unwrap_or(u8::MAX)))
}

pub(crate) async fn test_commit(
    token: &str,
    repository: &str,
    commit: &str,
    output: &mut impl Write,
) -> Result<Summary, Box<dyn Error>> {
    let Token(token) = token.parse()?;
    let client = Client::new(&Credential::new(token.endpoint, token.secret))?;

    let source = Source::Repo { name: repository.parse()?, commit: commit.parse()? };
    let command = Command { program: "cargo".to_owned(), args: vec!["test".to_owned()] };
    let request = Request::new(repository.parse()?, source, command);
    let submission = Submission {
        // One key is one request, so asking again about this commit runs nothing.
        key: format!("test-{repository}-{commit}").parse()?,
        request: Request { workspace: WorkspaceMode::Fresh, ..request },
        origin: Origin::default(),
        pack: None,
        attach: false,
        silent: false,
    };
    let Submitted::Detached(accepted) = client.submit(&submission).await? else {
        unreachable!("it neither attaches nor sends a source");
    };

    let mut follower = Follower::new(accepted.request, Cursor::default());
    let (mut log, mut backoff) = (LogReader::default(), Backoff::default());
    let mut attempt = None;
    loop {
        match follower.next(&client).await {
            Ok(Event::Progress(progress)) if progress.attempt != attempt => {
                (attempt, log) = (progress.attempt, LogReader::default());
            }
            Ok(Event::Log(bytes)) => log.read(&bytes, |frame| {
                if let LogFrame::Output(_, bytes) = frame {
                    _ = output.write_all(bytes);
                }
            }),
            Ok(Event::End(summary)) => return Ok(*summary),
            Ok(_) => {}
            // The follower goes on from the same byte.
            Err(problem) if is_transient(&problem) => {
                tokio::time::sleep(backoff.next_pause()).await;
            }
            Err(problem) => return Err(problem.into()),
        }
    }
}

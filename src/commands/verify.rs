//! `toki verify`: checks a saved receipt against this checkout.

use std::{fs, io::Read, path::Path};

use serde_json::json;
use toki_model::{Command, Expectation, FullReceipt, IoContext, Result, decode_text};

use super::{CHECK_FAILED, Context};
use crate::{console::plain, plan_inputs, project::LocalProject};

impl Context {
    /// Checks that a saved receipt shows a pass for this checkout's source, and returns the exit
    /// status. With `fresh`, a run in a warm workspace does not count. Unless `line` is empty, the
    /// receipt must be of that command in the current folder.
    pub(super) fn verify(&self, file: &Path, fresh: bool, line: &[String]) -> Result<i32> {
        let mut bytes = Vec::new();
        if file == Path::new("-") {
            std::io::stdin().read_to_end(&mut bytes).at("read", "stdin")?;
        } else {
            bytes = fs::read(file).at("read", file)?;
        }
        // PowerShell saves redirected output as UTF-16.
        let checked =
            match FullReceipt::read(&decode_text(&bytes).map_or(bytes, String::into_bytes)) {
                Ok(receipt) => self.check(&receipt, fresh, line)?.map(|()| receipt),
                Err(problem) => Err(problem),
            };
        match checked {
            Ok(receipt) => {
                self.report_verified(&receipt);
                Ok(0)
            }
            Err(problem) => {
                self.console.error(&problem);
                Ok(CHECK_FAILED)
            }
        }
    }

    /// Returns the result of the check, or an error if the checkout cannot be read.
    fn check(&self, receipt: &FullReceipt, fresh: bool, line: &[String]) -> Result<Result<()>> {
        let (local, asked) = (LocalProject::find()?, &receipt.asked);
        let snapshot = local.snapshot(&self.home, None, &asked.directory, Some(&asked.command))?;
        let (identity, source) = (snapshot.source().identity(), local.source(&self.home, None));
        Ok(receipt.verify(Expectation { source: identity, fresh }).and_then(|()| {
            let Some((program, args)) = line.split_first() else { return Ok(()) };
            source.require_command(asked, &Command::new(program, args), &plan_inputs::variables())
        }))
    }

    fn report_verified(&self, FullReceipt { base, details }: &FullReceipt) {
        let (command, directory) = (&base.asked.command, &base.asked.directory);
        let document = json!({
            "verified": true,
            "receipt": base.receipt,
            "source": base.source.identity,
            "workspace": base.workspace,
            "command": command,
            "directory": directory,
            "judgedBy": details.judged_by,
        });
        self.console.report(&document, || {
            let folder =
                if directory.is_root() { String::new() } else { format!(" in {directory}") };
            let passed = format!(
                "{}: `{command}`{folder} passed for this source, {} on {}",
                base.receipt, base.workspace, base.worker
            );
            let judged = (details.judged_by.iter())
                .map(|(suite, by)| format!("  {suite} was judged by {}", by.describe()));
            [passed].into_iter().chain(judged).map(|it| plain(&it)).collect::<Vec<_>>().join("\n")
        });
    }
}

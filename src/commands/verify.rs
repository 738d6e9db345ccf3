//! `toki verify`: checks a saved receipt against this checkout.

use std::{fs, io::Read, path::Path};

use serde_json::json;
use toki_model::{Command, Expectation, FullReceipt, IoContext, Result, decode_text};

use super::{CHECK_FAILED, Context};
use crate::{
    cli::VerifyOptions,
    console::{not_run_lines, plain},
    plan_inputs,
    project::LocalProject,
};

impl Context {
    /// Checks that a saved receipt shows a pass for this checkout's source, and returns the exit
    /// status.
    pub(super) fn verify(&self, wanted: &VerifyOptions) -> Result<i32> {
        let file = &wanted.file;
        let mut bytes = Vec::new();
        if file == Path::new("-") {
            std::io::stdin().read_to_end(&mut bytes).at("read", "stdin")?;
        } else {
            bytes = fs::read(file).at("read", file)?;
        }
        // PowerShell saves redirected output as UTF-16.
        let checked =
            match FullReceipt::read(&decode_text(&bytes).map_or(bytes, String::into_bytes)) {
                Ok(receipt) => self.check(&receipt, wanted)?.map(|()| receipt),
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
    fn check(&self, receipt: &FullReceipt, wanted: &VerifyOptions) -> Result<Result<()>> {
        let (local, asked) = (LocalProject::find()?, &receipt.asked);
        let snapshot = local.snapshot(&self.home, None, &asked.directory, Some(&asked.command))?;
        let (identity, source) = (snapshot.source().identity(), local.source(&self.home, None));
        let expected = Expectation { source: identity, fresh: wanted.require_fresh };
        let verified = match wanted.allow_partial {
            true => receipt.verify_partial(expected),
            false => receipt.verify(expected),
        };
        Ok(verified.and_then(|()| {
            let Some((program, args)) = wanted.line.split_first() else { return Ok(()) };
            source.require_command(asked, &Command::new(program, args), &plan_inputs::variables())
        }))
    }

    fn report_verified(&self, FullReceipt { base, details }: &FullReceipt) {
        let (command, directory) = (&base.asked.command, &base.asked.directory);
        let variables = Vec::from_iter(base.asked.inputs.declared.iter().map(|it| &*it.name));
        let document = json!({
            "verified": true,
            "receipt": base.receipt,
            "source": base.source.identity,
            "workspace": base.workspace,
            "command": command,
            "directory": directory,
            "variables": variables,
            "judgedBy": details.judged_by,
            "partial": details.partial,
        });
        self.console.report(&document, || {
            let folder =
                if directory.is_root() { String::new() } else { format!(" in {directory}") };
            let passed = format!(
                "{}: `{command}`{folder} passed for this source, {} on {}",
                base.receipt, base.workspace, base.worker
            );
            let with_variables =
                (!variables.is_empty()).then(|| format!("  with {}", variables.join(", ")));
            let judged = (details.judged_by.iter())
                .map(|(suite, by)| format!("  {suite} was judged by {}", by.describe()));
            let not_run = not_run_lines(&details.not_run).map(|line| format!("  {line}"));
            [passed]
                .into_iter()
                .chain(with_variables)
                .chain(judged)
                .chain(not_run)
                .map(|it| plain(&it))
                .collect::<Vec<_>>()
                .join("\n")
        });
    }
}

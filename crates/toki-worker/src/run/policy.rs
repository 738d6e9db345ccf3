//! The worker's own checks of what may run. It does not rely on the coordinator's.

use std::{
    fs,
    path::{Path, PathBuf},
};

use toki_model::{
    Code, Command, Problem, Program, Request, RequestOptions, Result, check_rustc_arguments,
};
use toki_workspace::Workspace;

use crate::shared::SharedState;

/// Checks that the request is valid, that the CAS is usable, and that the worker offers the
/// capabilities and limits that the request needs.
pub(super) fn check_request(
    shared: &SharedState,
    request: &Request,
    options: &RequestOptions,
) -> Result<()> {
    let (requirements, profile) = (request.admit_with(options)?, shared.profile.borrow().clone());
    if let Some(problem) = shared.cas.drained()? {
        return Err(problem);
    }
    if let Some(capability) =
        requirements.capabilities.iter().find(|needed| !profile.capabilities.contains(needed))
    {
        let hint = format!("start it with `toki worker --allow {capability}`");
        return Err(Problem::new(
            Code::CommandNotAllowed,
            format!("the worker does not offer {capability}"),
            hint,
        ));
    }
    if let Some(custom) = &requirements.details.custom
        && !custom.is_allowed_on(&profile.details)
    {
        let name = custom.command.name();
        let hint = format!("start it with `toki worker --allow '{name}'`");
        return Err(Problem::new(
            Code::CommandNotAllowed,
            format!("the worker does not allow `{name}`"),
            hint,
        ));
    }
    if let Some(limit) = requirements.limits.iter().find(|needed| !profile.limits.contains(needed))
    {
        let message = format!("the worker cannot enforce --{limit}");
        return Err(Problem::new(Code::LimitUnsupported, message, format!("leave out --{limit}")));
    }
    Ok(())
}

/// Checks the parts of the command that come from the source's files, which admission cannot see.
pub(super) fn check_in_place(
    request: &Request,
    options: &RequestOptions,
    workspace: &Workspace,
) -> Result<()> {
    let invocation = workspace.invocation();
    if options.allowed_by.is_none() {
        invocation.check_alias()?;
    }
    match request.command.toolchain_program() {
        Program::Cargo => invocation.check_confined_to(&workspace.source_folder()),
        Program::Rustc => check_argument_files(request, workspace.directory()),
        Program::Node => Ok(()),
    }
}

/// Checks the arguments that rustc would read from each `@file`, one to a line.
fn check_argument_files(request: &Request, directory: &Path) -> Result<()> {
    let refuse = |why: String| {
        Problem::new(
            Code::CommandNotAllowed,
            why,
            "give rustc a plain file of arguments from the source",
        )
    };
    for name in request.command.args.iter().filter_map(|argument| argument.strip_prefix('@')) {
        if name.starts_with("shell:") {
            return Err(refuse(format!(
                "the arguments in @{} cannot be checked",
                name.escape_debug()
            )));
        }
        let path = directory.join(name);
        let text = (path.is_file().then(|| fs::read_to_string(&path).ok()).flatten()).ok_or_else(
            || refuse(format!("@{} is not a text file on the worker", name.escape_debug())),
        )?;
        let listed = Command::new("rustc", text.lines());
        check_rustc_arguments(&listed.args)
            .and_then(|()| listed.check_inputs(&request.directory))?;
    }
    Ok(())
}

/// Checks the symbolic links that point outside the source. A link to code is refused, since the
/// source's identity does not cover it. For any other, often a test fixture, it returns a warning.
pub(super) fn check_links(outside: &[PathBuf]) -> Result<Option<String>> {
    const CODE: [&str; 6] = ["rs", "toml", "js", "mjs", "cjs", "ts"];
    let is_code = |link: &&PathBuf| {
        link.extension().is_some_and(|extension| CODE.iter().any(|code| extension == *code))
    };
    if let Some(link) = outside.iter().find(is_code) {
        let message = format!("{link:?} is a link to code outside the source");
        return Err(Problem::new(
            Code::SourceUnavailable,
            message,
            "copy the file in, or make it part of a path dependency",
        ));
    }
    Ok(outside.first().map(|link| {
        format!("{link:?} links to the worker's own files, which the receipt does not cover")
    }))
}

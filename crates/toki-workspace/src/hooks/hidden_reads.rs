//! Finds the ways in which a compilation can read files that rustc's dep-info leaves out.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use memchr::memmem;
use toki_model::{IoContext, Result};

use super::{
    rustc_args::RustcArgs,
    settings::{HookFolder, HookSettings},
};
use crate::files::disk;

/// The variables that tell the linker where to find programs and libraries.
const SEARCH_PATHS: [&str; 4] = ["PATH", "COMPILER_PATH", "LIBRARY_PATH", "LIB"];

/// Returns whether a compilation is *plain*: nothing that is known before it starts lets it read
/// more than its dep-info lists. `programs` are its wrappers and rustc.
pub(super) fn check_plain(
    hooks: &HookFolder,
    settings: &HookSettings,
    programs: &[OsString],
    args: &RustcArgs,
) -> Result<bool> {
    let is_wrapped = programs.len() > 1 || Path::new(&programs[0]).starts_with(&*settings.base);
    let may_have_assembly = may_have_assembly(settings, args);
    let is_in_source = |folder: PathBuf| {
        folder.is_relative()
            || folder.starts_with(&*settings.base) && settings.below_output(&folder).is_none()
    };
    let searches_source = (SEARCH_PATHS.into_iter().filter_map(env::var_os))
        .any(|folders| env::split_paths(&folders).any(is_in_source));
    Ok(check_macro_free(hooks, settings, args)?
        && !(args.may_read_more || is_wrapped || may_have_assembly || searches_source))
}

/// Whether the crate or one of its dependencies is known to have assembly that includes files.
pub(super) fn may_have_assembly(settings: &HookSettings, args: &RustcArgs) -> bool {
    (args.externs.iter().chain([&args.crate_id()]))
        .any(|id| settings.assembly_crates.contains(settings.relative(id)))
}

/// Returns whether no procedural macro is within the crate's reach; any dependency may re-export
/// one. It leaves the answer for its dependents, which may start before this compilation has ended.
fn check_macro_free(hooks: &HookFolder, settings: &HookSettings, args: &RustcArgs) -> Result<bool> {
    let mark_of = |id: &Path| hooks.macro_free_mark(settings.relative(id));
    let is_macro_free = args.externs.iter().all(|id| mark_of(id).exists());
    if ["lib", "rlib", "dylib"].iter().any(|kind| args.has_crate_type(kind)) {
        let mark = mark_of(&args.crate_id());
        if is_macro_free { fs::write(&mark, "").at("write", &mark)? } else { disk::remove(&mark)? }
    }
    Ok(is_macro_free)
}

/// Whether these sources have a directive that makes the assembler read a file. One with no quoted
/// name may be a Rust field, so it counts only beside inline assembly.
pub(super) fn has_assembly_includes(inputs: &[PathBuf]) -> bool {
    let (mut has_directive, mut has_assembly) = (false, false);
    for text in inputs.iter().filter_map(|input| fs::read(input).ok()) {
        let text = text.to_ascii_lowercase();
        for operand in include_operands(&text) {
            if is_quoted(operand) {
                return true;
            }
            has_directive = true;
        }
        has_assembly |= memmem::find(&text, b"asm!").is_some();
    }
    has_directive && has_assembly
}

/// Returns what follows each `.incbin` or `.include` in a text of lower case, unless that is just the
/// start of a Rust name or call.
fn include_operands(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_end = |byte: &u8| byte.is_ascii_whitespace() || b"\\\"".contains(byte);
    [".incbin", ".include"]
        .into_iter()
        .flat_map(|word| memmem::find_iter(text, word).map(|start| &text[start + word.len()..]))
        .filter(move |rest| rest.first().is_some_and(is_end))
}

fn is_quoted(operand: &[u8]) -> bool {
    matches!(operand, [b' ' | b'\t', ..])
        && matches!(operand.trim_ascii_start(), [b'"', ..] | [b'\\', b'"', ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directive_is_found_however_it_is_spelt_and_a_method_is_not() {
        for text in
            [".include\t\"v.s\"", r#"".incbin\t\"a\"""#, ".INCBIN\"a\"", r#"(".incbin", " ")"#]
        {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, format!("asm! {text}")).unwrap();
            assert!(has_assembly_includes(&[file.path().into()]), "{text}");
            assert_eq!(include_operands(text.to_lowercase().as_bytes()).count(), 1, "{text}");
        }
        assert_eq!(include_operands(b"build.include(\"c\"); self.include_ignored").count(), 0);
        assert!(!include_operands(b"if args.include { \"a.include\" }").any(is_quoted));
    }
}

//! The hook that wraps rustc.
//!
//! Tracing costs about ten microseconds for each call that is reported. So a compilation is traced
//! only if it has a way to read files that rustc's dep-info leaves out: a procedural macro, another
//! wrapper, an argument such as a linker script, or assembly. Even then a [`Preload`] keeps most of
//! its calls from being reported.

use std::{
    env::{
        self,
        consts::{DLL_SUFFIX, EXE_SUFFIX},
    },
    ffi::OsString,
    fs,
    path::{self, Path, PathBuf},
    process::{Command, ExitStatus},
};

use toki_cargo::dep_info_inputs;
use toki_contain::Preload;
use toki_model::{IoContext, Problem, Result};

use super::{
    hidden_reads, launcher,
    recorder::Recorder,
    rustc_args::RustcArgs,
    settings::{HookFolder, HookSettings, set_wrapper_variable},
    side_outputs::{self, UnitName},
    trace::{Access, Compilation},
};
use crate::{files::disk, output::incremental, source::CHECKSUMS};

/// Runs `[WORKSPACE_WRAPPER] RUSTC ARGS…`, and saves its trace.
pub(super) fn run(hooks: &HookFolder, words: Vec<OsString>) -> Result<ExitStatus> {
    let settings = HookSettings::load(hooks)?;
    let users_wrapper = settings.wrapper.iter().map(|wrapper| wrapper.as_os_str().to_owned());
    let words: Vec<_> = users_wrapper.chain(words).collect();
    let is_program = |word: &&OsString| !matches!(word.as_encoded_bytes(), [b'-' | b'@', ..]);
    let (programs, args) = words.split_at(words.iter().take_while(is_program).count());
    let (Some(first), Some(rustc)) = (programs.first(), programs.last()) else {
        return Err(Problem::internal("only Cargo may start Toki's wrapper of rustc"));
    };
    let mut command = Command::new(first);
    set_wrapper_variable(command.args(&words[1..]), settings.wrapper_variable.as_deref());
    let argument_files: Vec<_> =
        args.iter().filter_map(|it| it.to_str()?.strip_prefix('@')).collect();
    let Some(args) =
        RustcArgs::parse(args).filter(|it| settings.below_output(&it.out_dir).is_some())
    else {
        return command.status().at("run", Path::new(first));
    };

    let name = UnitName {
        out_dir: settings.relative(&args.out_dir).into(),
        crate_name: Some(args.crate_name.clone()),
        hash: args.extra_filename.strip_prefix('-').map(str::to_owned),
    };
    side_outputs::remove_earlier(&settings.side_outputs, &name);
    remove_earlier_products(&args)?;
    if let Some(folder) = &args.incremental {
        incremental::remove_overwritten_sessions(folder, &args.crate_name)?;
    }
    let is_plain = hidden_reads::check_plain(hooks, &settings, programs, &args)?;
    // rustc would reuse assembly from its incremental state, without reading the included files.
    // Of two such options the later counts.
    if args.incremental.is_some() && hidden_reads::may_have_assembly(&settings, &args) {
        let empty = hooks.incremental_state(&args.crate_id());
        disk::remove(&empty)?;
        command.arg(OsString::from_iter(["-Cincremental=".as_ref(), empty.as_os_str()]));
    }
    let incremental = args.incremental.iter().filter(|it| settings.below_output(it).is_some());
    let product_folders: Vec<_> = incremental.chain([&args.out_dir]).cloned().collect();
    let (library, watched) = (&hooks.preload(), &[&*settings.base, &*settings.real_base]);
    let preload = Preload { library, watched, ignored: &product_folders };
    // A user's wrapper may start a daemon, or key its cache on the environment.
    let preload = settings.wrapper.is_none().then_some(&preload);
    let mut recorder = Recorder::new(&settings, &name, product_folders.clone());
    for file in argument_files {
        recorder.add(&path::absolute(file).at("find", file)?, Access::Read);
    }
    let status = match is_plain {
        true => command.status().at("run", Path::new(first))?,
        false => recorder.run(command, hooks, preload)?,
    };
    if status.success() && is_build_script(&args) {
        launcher::put_in_place_of(&args.output("", EXE_SUFFIX), hooks, rustc, &args.linker)?;
    }
    // A failed link leaves incremental state too, so its trace is needed to tell of assembly.
    let Some(inputs) = add_dep_info(&mut recorder, &args) else {
        if !status.success() {
            recorder.into_trace(None).save_failed(hooks);
        }
        return Ok(status);
    };
    let compilation = Compilation {
        id: settings.relative(&args.crate_id()).into(),
        dependencies: args.externs.iter().map(|id| settings.relative(id).into()).collect(),
        is_plain,
        is_library: matches!(&args.crate_types[..], [kind] if kind == "lib" || kind == "rlib"),
        has_assembly_includes: hidden_reads::has_assembly_includes(&inputs),
    };
    recorder.into_trace(Some(compilation)).save(hooks);
    Ok(status)
}

/// Removes the files that a workspace may share with its clones, so that none is written in place.
fn remove_earlier_products(args: &RustcArgs) -> Result<()> {
    let libraries = [".rlib", ".rmeta", DLL_SUFFIX].map(|suffix| args.output("lib", suffix));
    let mut shared = libraries.into_iter().chain([args.output("", "")]);
    // Files with no hash are never shared, and may be another unit's.
    if args.extra_filename.is_empty() {
        Ok(())
    } else {
        shared.try_for_each(|it| disk::remove(&it))
    }
}

fn is_build_script(args: &RustcArgs) -> bool {
    // Cargo names the program in this variable for every other executable.
    args.crate_name.starts_with("build_script_")
        && args.has_crate_type("bin")
        && env::var_os("CARGO_BIN_NAME").is_none()
}

/// Adds the files that rustc's dep-info lists, and returns them; none if there is no such list.
fn add_dep_info(recorder: &mut Recorder, args: &RustcArgs) -> Option<Vec<PathBuf>> {
    let directory = env::current_dir().ok()?;
    let text = fs::read_to_string(args.output("", ".d")).ok()?;
    let inputs: Vec<_> = dep_info_inputs(&text).map(|input| directory.join(input)).collect();
    // Cargo takes a vendored package to be immutable, and never looks at its files.
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR")?);
    let is_vendored = package.join(CHECKSUMS).exists();
    let root_file = directory.join(&args.root_file);
    for input in &inputs {
        recorder.add(input, if is_vendored { Access::Read } else { Access::Compile });
        if let Some(other) = other_module_file(input).filter(|_| *input != root_file) {
            recorder.add(&other, Access::Lookup);
        }
    }
    Some(inputs)
}

/// Returns `x/mod.rs` for `x.rs`, and the reverse. rustc refuses a module that has both.
fn other_module_file(file: &Path) -> Option<PathBuf> {
    if file.ends_with("mod.rs") {
        return Some(file.parent()?.with_added_extension("rs"));
    }
    (file.extension()? == "rs").then(|| file.with_extension("").join("mod.rs"))
}

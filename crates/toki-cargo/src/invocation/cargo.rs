//! The part of an invocation that only a Cargo command has.

use std::path::{Path, PathBuf};

use toki_cargo_args::{AliasError, CargoArgs, GivenOption};
use toki_model::{Code, Operation, Problem, Result, cargo_operation};

use super::StartingPoint;
use crate::{
    CargoWorkspace, Config, Manifest, Origin, PackageSelection, SentSource,
    paths::{normalize, physical, program_path, relative_within},
};

/// A Cargo command with its aliases expanded, its configuration loaded and its manifest found.
#[derive(Debug)]
pub struct CargoInvocation {
    args: CargoArgs,
    directory: PathBuf,
    config: Result<Config>,
    /// Where the aliases that were expanded are defined, or why they could not be expanded.
    alias_origins: Result<Vec<Origin>, AliasError>,
    has_rewritten_paths: bool,
    manifest: Option<PathBuf>,
    workspace: Option<CargoWorkspace>,
}

/// A folder to which Cargo will write build output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputDirectory {
    /// An absolute path, unless it has a placeholder for a folder that workspaces share.
    pub path: PathBuf,
    /// Whether an argument chose it in a way that no variable can override.
    pub is_fixed: bool,
}

impl CargoInvocation {
    /// Follows Cargo's own order: `-C`, the configuration files, aliases, `--config`, the manifest.
    /// So an alias cannot come from `--config`, and cannot change the folder.
    pub(crate) fn resolve(
        typed: CargoArgs,
        start: StartingPoint<'_>,
        source: Option<SentSource<'_>>,
    ) -> Self {
        let directory = match typed.value("-C").map(|folder| start.directory.join(folder)) {
            Some(folder) => physical(&folder).unwrap_or_else(|| normalize(&folder)),
            None => start.directory.to_owned(),
        };
        let environment = start.environment.iter().chain(start.declared.iter()).collect();
        let config = Config::discover(&directory, environment, source);

        let mut origins = Vec::new();
        let expansion = typed.expand_aliases(|name| {
            let (words, defined_in) = config.as_ref().ok()?.alias(name)?;
            origins.extend(defined_in);
            Some(words)
        });
        let (expanded, alias_origins) = match expansion {
            Ok(expanded) => (expanded, Ok(origins)),
            Err(error) => (typed, Err(error)),
        };
        let args = expanded.with_values(|option| {
            let path = Path::new(option.possible_input_path()?);
            let from = base_of(option, start.directory, &directory);
            relative_within(source.filter(|_| path.is_absolute())?.root, from, path)
        });

        let manifest = match args.value("--manifest-path") {
            Some(path) => Some(normalize(&directory.join(path))).filter(|path| path.is_file()),
            None => Manifest::nearest(&directory),
        };
        Self {
            config: config.and_then(|config| config.with_arguments(args.config_values(), source)),
            workspace: manifest.as_ref().and_then(|file| CargoWorkspace::of_file(file).ok()),
            has_rewritten_paths: args != expanded,
            args,
            directory,
            alias_origins,
            manifest,
        }
    }

    pub(super) fn operation(&self) -> Result<Operation> {
        if let Err(error) = &self.alias_origins {
            let hint = "correct it in Cargo's configuration, or write the full command";
            return Err(Problem::new(Code::CommandNotAllowed, error.to_string(), hint));
        }
        // The subcommand may be an alias that the unreadable configuration was meant to define.
        cargo_operation(&self.args)
            .map_err(|refusal| self.config().err().cloned().unwrap_or(refusal))
    }

    /// Whether the words that were typed mean the same on a worker that is sent `source`.
    pub(super) fn is_portable_as_typed(&self, source: SentSource<'_>) -> bool {
        let mut origins = self.alias_origins.iter().flatten();
        !self.has_rewritten_paths && origins.all(|origin| origin.is_sent_with(source))
    }

    /// Returns the arguments, with configured aliases expanded.
    pub fn args(&self) -> &CargoArgs {
        &self.args
    }

    /// Returns the folder in which Cargo works, which `-C` can change.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the configuration, or why it cannot be read.
    pub fn config(&self) -> Result<&Config, &Problem> {
        self.config.as_ref()
    }

    /// Returns the program that the user has set for a tool such as `rustdoc` or `rustc-wrapper`:
    /// by its variable, such as `RUSTC_WRAPPER`, or else by its key under `[build]`. An empty path
    /// turns a wrapper off.
    pub fn tool(&self, name: &str) -> Option<PathBuf> {
        let config = self.config.as_ref().ok()?;
        if let Some(program) = config.environment().get(&name.replace('-', "_").to_uppercase()) {
            return Some(program_path(program, &self.directory));
        }
        let setting = config.get(&["build", name])?;
        Some(program_path(setting.value.as_str()?, &setting.base))
    }

    /// Returns the workspace of the manifest; none if there is no manifest or it cannot be read.
    pub fn workspace(&self) -> Option<&CargoWorkspace> {
        self.workspace.as_ref()
    }

    /// Returns the command's choice of packages; none if it has no workspace.
    pub fn packages(&self) -> Option<PackageSelection> {
        Some(PackageSelection {
            args: self.args.clone(),
            workspace: self.workspace.clone()?,
            folder: self.manifest.as_ref()?.parent()?.to_owned(),
        })
    }

    /// Says why the manifest and the output folders that were worked out here may be wrong, if they
    /// may. Such a command must not build on earlier output.
    pub fn uncertainty(&self) -> Option<String> {
        // The options of a custom subcommand are its own. What it builds elsewhere in the workspace is
        // removed before the next run, and a path outside is refused.
        let is_cargos =
            |option: &&GivenOption| option.is_global || self.args.subcommand().is_some();
        if let Some(option) = self.args.unknown_option().filter(is_cargos) {
            return Some(format!(
                "Toki does not know the option {}",
                option.spelling.escape_debug()
            ));
        }
        let is_script = self.manifest.as_ref().is_some_and(|it| !it.ends_with(Manifest::FILE_NAME));
        is_script.then(|| "Cargo keeps a script's output outside the workspace".to_owned())
    }

    /// Returns the target folder, for a workspace whose root folder is `root`.
    pub fn target_directory(&self, root: &Path) -> OutputDirectory {
        let (named, config) = (self.args.value("--target-dir"), self.config.as_ref().ok());
        // This variable outranks even a `--config` argument.
        let path = (named.or_else(|| config?.environment().get("CARGO_TARGET_DIR")))
            .map(|folder| normalize(&self.directory.join(folder)))
            .or_else(|| config?.get(&["build", "target-dir"])?.path())
            .unwrap_or_else(|| root.join("target"));
        OutputDirectory { path, is_fixed: named.is_some() }
    }

    /// Returns the folder for intermediate output if `build.build-dir` sets one, for a workspace
    /// whose root folder is `root`.
    pub fn build_directory(&self, root: &Path) -> Option<OutputDirectory> {
        let setting = self.config.as_ref().ok()?.get(&["build", "build-dir"])?;
        let template = setting.value.as_str()?.replace("{workspace-root}", &root.to_string_lossy());
        let path = if template.contains('{') {
            template.into()
        } else {
            normalize(&setting.base.join(template))
        };
        Some(OutputDirectory { path, is_fixed: setting.origin == Origin::Argument })
    }

    /// Returns the workspaces that an unknown option could make Cargo use in place of
    /// [`CargoInvocation::workspace`]: the nearest one, and any that a possible value names.
    pub(crate) fn other_possible_workspaces(&self) -> Vec<CargoWorkspace> {
        if self.args.unknown_option().is_none() {
            return Vec::new();
        }
        let unknown = self.args.options().iter().filter(|option| option.spec.is_none());
        let named = unknown.filter_map(|option| {
            let path = normalize(&self.directory.join(option.value.as_ref()?));
            let is_manifest = path.ends_with(Manifest::FILE_NAME);
            Some(if is_manifest { path } else { path.join(Manifest::FILE_NAME) })
        });
        let files = named.chain(Manifest::nearest(&self.directory));
        files.filter_map(|file| CargoWorkspace::of_file(&file).ok()).collect()
    }
}

/// Returns the folder that an option's relative path starts from. `-C` itself starts from `start`,
/// and every other option from the `directory` that it leads to.
pub(super) fn base_of<'a>(option: &GivenOption, start: &'a Path, directory: &'a Path) -> &'a Path {
    if option.is("-C") { start } else { directory }
}

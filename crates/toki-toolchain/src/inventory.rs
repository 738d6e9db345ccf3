//! Lists the files that make up each tool, and measures them.

use std::{
    env::consts::{ARCH, DLL_SUFFIX},
    fs,
    path::{Path, PathBuf},
};

use toki_model::{Code, Problem, Result, Toolchain};

use crate::{
    environment::{Environment, executable},
    fingerprint::{ToolFile, ToolFiles, fingerprint},
    installed::{Installation, InstalledToolchain, is_proxy},
    manifest::{ManifestTool, ManifestTools},
    probes::ProbeCache,
    watch::{FileStamp, WatchedPaths, drift, names_in},
};

/// The variables that add a program to a build, each with the tool name that it is recorded under.
pub(crate) const OVERRIDES: [(&str, &str); 7] = [
    ("RUSTC", "rustc-override"),
    ("RUSTDOC", "rustdoc-override"),
    ("RUSTC_WRAPPER", "rustc-wrapper"),
    ("RUSTC_WORKSPACE_WRAPPER", "rustc-workspace-wrapper"),
    ("CC", "cc-override"),
    ("CXX", "cxx-override"),
    ("AR", "ar-override"),
];

/// Measures a toolchain. Returns its fingerprint, and the paths that must not change while it is
/// used.
pub(crate) fn measure(
    installed: &InstalledToolchain,
    manifest_tools: &ManifestTools,
    environment: Environment,
    probes: &ProbeCache,
) -> Result<(Toolchain, WatchedPaths)> {
    let (path, watch) = (environment.path(), WatchedPaths::default());
    let mut inventory = Inventory { environment, probes, path, watch, tools: Vec::new() };
    match &installed.installation {
        Installation::Node => inventory.add_path_tool("node", "node", &["--version"]),
        Installation::Rustup(sysroot) | Installation::Standalone(sysroot) => {
            inventory.add_rust(installed, sysroot)?;
            inventory.add_c_toolchain();
            inventory.add_nextest_and_overrides();
        }
    }
    for (name, tool) in manifest_tools {
        inventory.add_manifest_tool(name, tool)?;
    }

    let Inventory { watch, mut tools, .. } = inventory;
    tools.retain(|tool| !tool.files.is_empty());
    watch.wait_for_clock_tick();
    let toolchain = fingerprint(&tools, environment, probes);
    probes.save();
    match watch.changed() {
        Some(path) => Err(drift(path)),
        None => Ok((toolchain?, watch)),
    }
}

/// A builder of the list of tools and their files. It watches every path that it looks at.
struct Inventory<'a> {
    environment: Environment<'a>,
    probes: &'a ProbeCache,
    /// The folders of the `PATH`.
    path: Vec<PathBuf>,
    watch: WatchedPaths,
    tools: Vec<ToolFiles>,
}

impl Inventory<'_> {
    /// Adds Cargo, Clippy, rustfmt, the compiler, each target's standard library, and `rust-src`.
    fn add_rust(&mut self, installed: &InstalledToolchain, sysroot: &Path) -> Result<()> {
        let (bin, lib) = (sysroot.join("bin"), sysroot.join("lib"));
        let rustlib = lib.join("rustlib");
        // Only rustup's folders are watched: a shared sysroot's change with every system package.
        if matches!(installed.installation, Installation::Rustup(_)) {
            for folder in [sysroot, &bin, &lib] {
                self.watch.follow(folder);
            }
        }
        self.watch.follow(&rustlib);

        for (name, programs) in [
            ("cargo", &["cargo"][..]),
            ("clippy", &["clippy-driver", "cargo-clippy"]),
            ("rustfmt", &["rustfmt", "cargo-fmt"]),
        ] {
            self.add_component(name, programs, &bin);
        }
        self.add_component("rustc", &["rustc", "rustdoc"], &bin);
        // The `rustc` executable is a thin wrapper around these libraries.
        for folder in [&lib, &bin] {
            for name in names_in(folder)?.iter().filter(|name| is_compiler_library(name)) {
                self.add_tree(name, &folder.join(name))?;
            }
        }
        for target in &installed.offer.targets {
            for folder in ["bin", "codegen-backends"] {
                self.add_tree(folder, &rustlib.join(target).join(folder))?;
            }
        }
        for target in &installed.offer.targets {
            self.begin_tool(&format!("rust-std-{target}"));
            self.add_tree("lib", &rustlib.join(target).join("lib"))?;
        }
        // `rust-src` is thousands of files that builds seldom read, so only its file list is
        // hashed.
        self.begin_tool("rust-src");
        self.add_tree("manifest", &rustlib.join("manifest-rust-src"))
    }

    /// Adds a Rust component: its `programs` in the sysroot's `bin`, and any program of the same
    /// name, other than a rustup proxy, that the `PATH` finds instead.
    fn add_component(&mut self, name: &str, programs: &[&str], bin: &Path) {
        self.begin_tool(name);
        for program in programs {
            let own = executable(bin, program);
            self.add_executable(program, &own, &["--version"]);
            let shadowing = self.watch.find(program, &self.path).filter(|found| {
                !is_proxy(found) && fs::canonicalize(found).ok() != fs::canonicalize(&own).ok()
            });
            if let Some(shadowing) = shadowing {
                self.add_executable(&format!("{program} on the path"), &shadowing, &["--version"]);
            }
        }
    }

    /// Adds the C compiler and the linker.
    fn add_c_toolchain(&mut self) {
        if cfg!(windows) {
            for (name, file) in [("cc", "cl.exe"), ("ld", "link.exe")] {
                if let Some(tool) = find_msvc_tools::find_tool(ARCH, file) {
                    self.begin_tool(name);
                    self.add_file(file, tool.path());
                }
            }
            return self.add_path_tool("gcc", "gcc", &["--version"]);
        }
        // `cc` is a driver, and on macOS a stub for whichever Xcode is selected.
        let mut driver = WatchedPaths::default();
        let cc = driver.find("cc", &self.path);
        let compiler = if cfg!(target_os = "macos") {
            driver.follow(Path::new("/var/db/xcode_select_link"));
            if let Some(folder) = self.environment.get("DEVELOPER_DIR") {
                driver.follow(Path::new(folder));
            }
            "clang"
        } else {
            "cc1"
        };
        let [compiler, assembler, linker] = [compiler, "as", "ld"].map(|name| {
            let option = format!("-print-prog-name={name}");
            let output = |cc| self.probes.output(cc, &[&option], driver.digest(), self.environment);
            let printed = cc.as_deref().and_then(output).filter(|path| !path.is_empty());
            printed.unwrap_or_else(|| name.to_owned())
        });
        self.watch.merge(driver);
        self.add_path_tool("cc", "cc", &["--version"]);
        for (label, program) in [("compiler", compiler), ("assembler", assembler)] {
            if let Some(found) = self.watch.find(&program, &self.path) {
                self.add_file(label, &found);
            }
        }
        self.add_path_tool("ld", &linker, &["-v"]);
    }

    /// Adds nextest, and the programs that the [`OVERRIDES`] name.
    fn add_nextest_and_overrides(&mut self) {
        // Cargo searches `$CARGO_HOME/bin` first, unless that folder is on the `PATH`.
        let home = self.environment.home("CARGO_HOME", ".cargo").map(|home| home.join("bin"));
        let home = home.filter(|home| !self.path.contains(home));
        let folders: Vec<_> = home.into_iter().chain(self.path.iter().cloned()).collect();
        self.begin_tool("nextest");
        if let Some(found) = self.watch.find("cargo-nextest", &folders) {
            self.add_executable("program", &found, &["--version"]);
        }

        for (variable, name) in OVERRIDES {
            let Some(value) = self.environment.get(variable).and_then(|value| value.to_str())
            else {
                continue;
            };
            self.begin_tool(name);
            // The value is a path with spaces in it, or several words, as in `ccache clang -m64`.
            let whole = Path::new(value).is_file();
            for word in value.split(|c| c == ' ' && !whole).filter(|word| !word.is_empty()) {
                if let Some(found) = self.watch.find(word, &self.path) {
                    self.add_file("program", &found);
                }
            }
        }
    }

    /// Adds a tool that the manifest lists. It is an error if the tool is missing.
    fn add_manifest_tool(&mut self, name: &str, tool: &ManifestTool) -> Result<()> {
        let missing = |what: &dyn std::fmt::Display| {
            let message = format!("the manifest's tool {name} needs {what}, which was not found");
            let hint = "install it or correct the manifest, then run `toki toolchain provision`";
            Problem::new(Code::ToolchainUnavailable, message, hint)
        };
        self.begin_tool(name);
        if let Some(program) = &tool.program {
            let found = self.watch.find(program, &self.path).ok_or_else(|| missing(program))?;
            self.add_executable("program", &found, &tool.version_args());
        }
        for (index, path) in tool.paths.iter().enumerate() {
            self.watch.follow(path).ok_or_else(|| missing(&path.display()))?;
            self.add_tree(&index.to_string(), path)?;
        }
        Ok(())
    }

    /// Starts a tool, to which the files added next belong. A tool with no files is left out.
    fn begin_tool(&mut self, name: &str) {
        self.tools.push(ToolFiles { name: name.to_owned(), files: Vec::new(), version: None });
    }

    /// Adds the tool `name`, which is one program on the `PATH`. `version` makes it print its
    /// version.
    fn add_path_tool(&mut self, name: &str, program: &str, version: &[&str]) {
        self.begin_tool(name);
        if let Some(found) = self.watch.find(program, &self.path) {
            self.add_executable("program", &found, version);
        }
    }

    /// Adds an executable to the current tool. The tool's first is run with `args` for its version.
    fn add_executable(&mut self, label: &str, path: &Path, args: &[&str]) {
        if let Some(tool) = self.add_file(label, path) {
            let args = args.iter().map(|&arg| arg.to_owned()).collect();
            tool.version.get_or_insert((path.to_owned(), args));
        }
    }

    /// Adds a file to the current tool, and returns that tool. Returns `None` if it is not a file.
    fn add_file(&mut self, label: &str, path: &Path) -> Option<&mut ToolFiles> {
        let stamp = FileStamp::of(&self.watch.follow(path).filter(fs::Metadata::is_file)?);
        let tool = self.tools.last_mut()?;
        tool.files.push(ToolFile { label: label.to_owned(), path: path.to_owned(), stamp });
        Some(tool)
    }

    /// Adds a file, or every file under a folder.
    fn add_tree(&mut self, label: &str, path: &Path) -> Result<()> {
        if self.add_file(label, path).is_some() || is_link_to_ancestor(path) {
            return Ok(());
        }
        for name in names_in(path)? {
            self.add_tree(&format!("{label}/{name}"), &path.join(&name))?;
        }
        Ok(())
    }
}

fn is_compiler_library(name: &str) -> bool {
    let name = name.trim_start_matches("lib");
    ["rustc_driver", "LLVM", "std-"].iter().any(|start| name.starts_with(start))
        && name.contains(DLL_SUFFIX)
}

/// Whether `path` is a symbolic link to one of its own ancestors. Some SDKs have such loops.
fn is_link_to_ancestor(path: &Path) -> bool {
    let real = |path: &Path| fs::canonicalize(path).ok();
    path.is_symlink()
        && real(path).is_some_and(|target| {
            path.ancestors().skip(1).filter_map(real).any(|folder| folder == target)
        })
}

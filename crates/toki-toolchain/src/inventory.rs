//! Decides which files make up each tool.

use std::{
    env::consts::{ARCH, DLL_SUFFIX},
    fs,
    path::{Path, PathBuf},
};

use toki_model::{Code, Problem, Result, Toolchain};

use crate::{
    fingerprint::{Part, Piece, fingerprint},
    installed::{Installed, Place, is_proxy},
    manifest::{Extra, Extras},
    probes::Probes,
    variables::{Variables, executable},
    watch::{Stamp, Watch, drift, names_in},
};

/// Variables that put another program into a build, and the name that it gets as a tool.
pub(crate) const OVERRIDES: [(&str, &str); 7] = [
    ("RUSTC", "rustc-override"),
    ("RUSTDOC", "rustdoc-override"),
    ("RUSTC_WRAPPER", "rustc-wrapper"),
    ("RUSTC_WORKSPACE_WRAPPER", "rustc-workspace-wrapper"),
    ("CC", "cc-override"),
    ("CXX", "cxx-override"),
    ("AR", "ar-override"),
];

/// Measures a toolchain, and gives what must stay as it is for the result to hold.
pub(crate) fn measure(
    installed: &Installed,
    extras: &Extras,
    variables: Variables,
    probes: &Probes,
) -> Result<(Toolchain, Watch)> {
    let (path, watch) = (variables.path(), Watch::default());
    let mut inventory = Inventory { variables, probes, path, watch, parts: Vec::new() };
    match &installed.place {
        Place::Node => inventory.program("node", "node", &["--version"]),
        Place::Rustup(sysroot) | Place::Standalone(sysroot) => {
            inventory.rust(installed, sysroot)?;
            inventory.native();
            inventory.companions();
        }
    }
    extras.iter().try_for_each(|(name, extra)| inventory.extra(name, extra))?;

    let Inventory { watch, mut parts, .. } = inventory;
    parts.retain(|part| !part.files.is_empty());
    watch.settle();
    let toolchain = fingerprint(&parts, variables, probes);
    probes.save();
    match watch.changed() {
        Some(path) => Err(drift(path)),
        None => Ok((toolchain?, watch)),
    }
}

struct Inventory<'a> {
    variables: Variables<'a>,
    probes: &'a Probes,
    path: Vec<PathBuf>,
    watch: Watch,
    parts: Vec<Part>,
}

impl Inventory<'_> {
    fn rust(&mut self, installed: &Installed, sysroot: &Path) -> Result<()> {
        let (bin, lib) = (sysroot.join("bin"), sysroot.join("lib"));
        let rustlib = lib.join("rustlib");
        // A shared sysroot's folders change with every package that is installed.
        if matches!(installed.place, Place::Rustup(_)) {
            [sysroot, &bin, &lib].into_iter().for_each(|folder| _ = self.watch.follow(folder));
        }
        self.watch.follow(&rustlib);

        for (name, programs) in [
            ("cargo", &["cargo"][..]),
            ("clippy", &["clippy-driver", "cargo-clippy"]),
            ("rustfmt", &["rustfmt", "cargo-fmt"]),
        ] {
            self.component(name, programs, &bin);
        }
        self.component("rustc", &["rustc", "rustdoc"], &bin);
        // `rustc` itself is a few lines that call into these.
        for folder in [&lib, &bin] {
            for name in names_in(folder)?.iter().filter(|name| is_compiler_library(name)) {
                self.tree(name, &folder.join(name))?;
            }
        }
        for target in &installed.offer.targets {
            for folder in ["bin", "codegen-backends"] {
                self.tree(folder, &rustlib.join(target).join(folder))?;
            }
        }
        for target in &installed.offer.targets {
            self.begin(&format!("rust-std-{target}"));
            self.tree("lib", &rustlib.join(target).join("lib"))?;
        }
        // Thousands of files that builds seldom read, so its list of them stands in.
        self.begin("rust-src");
        self.tree("manifest", &rustlib.join("manifest-rust-src"))
    }

    /// Programs of the sysroot, and whatever other than rustup stands before them on the path.
    fn component(&mut self, name: &str, programs: &[&str], bin: &Path) {
        self.begin(name);
        for program in programs {
            let own = executable(bin, program);
            self.run(program, &own, &["--version"]);
            let front = self.watch.find(program, &self.path).filter(|found| {
                !is_proxy(found) && fs::canonicalize(found).ok() != fs::canonicalize(&own).ok()
            });
            front.inspect(|front| {
                self.run(&format!("{program} on the path"), front, &["--version"])
            });
        }
    }

    /// The C compiler and the linker.
    fn native(&mut self) {
        if cfg!(windows) {
            for (name, file) in [("cc", "cl.exe"), ("ld", "link.exe")] {
                if let Some(tool) = find_msvc_tools::find_tool(ARCH, file) {
                    self.begin(name);
                    self.file(file, tool.path());
                }
            }
            return self.program("gcc", "gcc", &["--version"]);
        }
        // `cc` is a driver, and on macOS a stub for whichever Xcode is selected.
        let mut driver = Watch::default();
        let cc = driver.find("cc", &self.path);
        let compiler = if cfg!(target_os = "macos") {
            driver.follow(Path::new("/var/db/xcode_select_link"));
            self.variables.get("DEVELOPER_DIR").map(|folder| driver.follow(Path::new(folder)));
            "clang"
        } else {
            "cc1"
        };
        let [compiler, assembler, linker] = [compiler, "as", "ld"].map(|name| {
            let ask = format!("-print-prog-name={name}");
            let said = |cc| self.probes.output(cc, &[&ask], driver.digest(), self.variables);
            let place = cc.as_deref().and_then(said).filter(|place| !place.is_empty());
            place.unwrap_or_else(|| name.to_owned())
        });
        self.watch.absorb(driver);
        self.program("cc", "cc", &["--version"]);
        for (label, program) in [("compiler", compiler), ("assembler", assembler)] {
            self.watch.find(&program, &self.path).inspect(|found| _ = self.file(label, found));
        }
        self.program("ld", &linker, &["-v"]);
    }

    /// nextest, and the programs that variables name.
    fn companions(&mut self) {
        // Cargo looks in its own home first, unless the path gives that a place.
        let home = self.variables.home("CARGO_HOME", ".cargo").map(|home| home.join("bin"));
        let home = home.filter(|home| !self.path.contains(home));
        let folders: Vec<_> = home.into_iter().chain(self.path.iter().cloned()).collect();
        self.begin("nextest");
        let nextest = self.watch.find("cargo-nextest", &folders);
        nextest.inspect(|found| self.run("program", found, &["--version"]));

        for (variable, name) in OVERRIDES {
            let Some(value) = self.variables.get(variable).and_then(|value| value.to_str()) else {
                continue;
            };
            self.begin(name);
            // A path with spaces in it, or several words, as in `ccache clang -m64`.
            let whole = Path::new(value).is_file();
            for word in value.split(|c| c == ' ' && !whole).filter(|word| !word.is_empty()) {
                self.watch.find(word, &self.path).inspect(|found| _ = self.file("program", found));
            }
        }
    }

    /// A tool that the manifest names. One that is missing is an error.
    fn extra(&mut self, name: &str, extra: &Extra) -> Result<()> {
        let missing = |what: &dyn std::fmt::Display| {
            let message = format!("the manifest's tool {name} needs {what}, which is not there");
            let hint = "install it or correct the manifest, then run `toki toolchain provision`";
            Problem::new(Code::ToolchainUnavailable, message, hint)
        };
        self.begin(name);
        if let Some(program) = &extra.program {
            let found = self.watch.find(program, &self.path).ok_or_else(|| missing(program))?;
            self.run("program", &found, &extra.version_args());
        }
        for (index, path) in extra.paths.iter().enumerate() {
            self.watch.follow(path).ok_or_else(|| missing(&path.display()))?;
            self.tree(&index.to_string(), path)?;
        }
        Ok(())
    }

    /// Starts a tool, to which the files that follow belong. One that gets none is left out.
    fn begin(&mut self, name: &str) {
        self.parts.push(Part { name: name.to_owned(), files: Vec::new(), version: None });
    }

    fn program(&mut self, name: &str, program: &str, version: &[&str]) {
        self.begin(name);
        self.watch.find(program, &self.path).inspect(|found| self.run("program", found, version));
    }

    /// Adds a program. The tool's first is asked for the version.
    fn run(&mut self, label: &str, path: &Path, args: &[&str]) {
        if let Some(part) = self.file(label, path) {
            let args = args.iter().map(|&arg| arg.to_owned()).collect();
            part.version.get_or_insert((path.to_owned(), args));
        }
    }

    fn file(&mut self, label: &str, path: &Path) -> Option<&mut Part> {
        let stamp = Stamp::of(&self.watch.follow(path).filter(fs::Metadata::is_file)?);
        let part = self.parts.last_mut()?;
        part.files.push(Piece { label: label.to_owned(), path: path.to_owned(), stamp });
        Some(part)
    }

    /// Adds a file, or every file under a folder.
    fn tree(&mut self, label: &str, path: &Path) -> Result<()> {
        if self.file(label, path).is_some() || leads_back(path) {
            return Ok(());
        }
        (names_in(path)?.iter())
            .try_for_each(|name| self.tree(&format!("{label}/{name}"), &path.join(name)))
    }
}

fn is_compiler_library(name: &str) -> bool {
    let name = name.trim_start_matches("lib");
    ["rustc_driver", "LLVM", "std-"].iter().any(|start| name.starts_with(start))
        && name.contains(DLL_SUFFIX)
}

/// Whether this is a link to a folder that holds it, as SDKs have.
fn leads_back(path: &Path) -> bool {
    let real = |path: &Path| fs::canonicalize(path).ok();
    path.is_symlink()
        && real(path).is_some_and(|target| {
            path.ancestors().skip(1).filter_map(real).any(|folder| folder == target)
        })
}

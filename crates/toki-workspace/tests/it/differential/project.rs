//! The project, whose builds read all kinds of things without telling Cargo.
//!
//! Linking is dear, so nothing is run: each package leaves what it read in its compiled file, as
//! `@@[name=value]@@`.

use crate::fixture::{Repository, manifest};

pub(super) struct Package {
    pub(super) name: &'static str,
    pub(super) folder: &'static str,
    pub(super) uses: &'static [&'static str],
    /// Whether neither it nor anything that it uses has a way to read behind Cargo's back.
    pub(super) is_plain: bool,
}

const fn package(
    name: &'static str,
    folder: &'static str,
    uses: &'static [&'static str],
    is_plain: bool,
) -> Package {
    Package { name, folder, uses, is_plain }
}

/// Each comes after those that it uses.
pub(super) const PACKAGES: [Package; 12] = [
    package("reader", "tools/reader", &[], true),
    package("embed", "tools/embed", &["reader"], false),
    package("facade", "tools/facade", &["embed"], false),
    package("bundled", "vendor/bundled", &[], false),
    package("leaf", "crates/leaf", &[], true),
    package("top", "crates/top", &["leaf"], true),
    package("base", "crates/base", &["reader"], false),
    package("survey", "crates/survey", &["reader"], false),
    package("native", "crates/native", &[], false),
    package("stamp", "crates/stamp", &["reader", "native", "bundled"], false),
    package("embedded", "crates/embedded", &["facade"], false),
    package("blob", "crates/blob", &[], false),
];

/// The two places where the one module of `leaf` may be.
pub(super) const EXTRA: [&str; 2] = ["crates/leaf/src/extra.rs", "crates/leaf/src/extra/mod.rs"];
/// The source of the only program, which comes and goes.
pub(super) const PROGRAM: &str = "crates/native/src/bin/tool.rs";
/// The C compiler takes the first that exists.
pub(super) const HEADERS: [&str; 2] = ["c/local/value.h", "c/include/value.h"];
/// A header that is often empty.
pub(super) const OPTIONS: &str = "c/include/options.h";
/// A file that the script of `base` writes again as it is.
pub(super) const REWRITTEN: &str = "crates/base/rewritten";
/// A file with the same text, which that script sometimes adds to the source.
pub(super) const GENERATED: &str = "crates/base/generated";
/// A file that it writes beside its outputs.
pub(super) const BESIDE: &str = "target/debug/beside";

/// Only `blob` is incremental, since rustc's cache can hide a change from `.incbin`.
const ROOT: &str = "\
[workspace]
members = ['crates/*']
default-members = ['crates/*']
exclude = ['vendor']
resolver = '2'
[profile.dev]
incremental = false
codegen-units = 1
package.blob.incremental = true
[workspace.dependencies]
reader.path = 'tools/reader'
";

const CONFIGURATION: &str = "\
source.crates-io.replace-with = 'vendored'
source.vendored.directory = 'vendor'
";

const MACRO: &str = r#"
    use proc_macro::{Literal, TokenStream, TokenTree};
    #[proc_macro] pub fn value(_: TokenStream) -> TokenStream {
        let mut reader = reader::read("embedded", ".".as_ref());
        reader.note("flavour", |_| std::env::var("FLAVOUR").unwrap());
        TokenTree::from(Literal::string(&reader.marked())).into()
    }
"#;

const BASE_SCRIPT: &str = r#"
    println!("cargo:rerun-if-changed=build.rs");
    if root.join("data/declared").exists() {
        println!("cargo:rerun-if-changed=../../data/declared");
    }
    let left = fs::read_dir(&out).unwrap().count();
    if fs::remove_file(env::var("HOME").unwrap() + "/kill").is_ok() {
        fs::write(out.join("value"), "half").unwrap();
        Command::new("sh").args(["-c", "kill -9 0"]).status().unwrap();
    }
    let mut reader = reader::read("base", root);
    fs::write(out.join("../../../beside"), reader.marked()).unwrap();
    if root.join("data/1").exists() {
        fs::write("rewritten", "same").unwrap();
    }
    if reader.generates() {
        fs::write("generated", "same").unwrap();
    }
    reader.note("left in OUT_DIR", |_| left);
    reader.note("flavour", |_| env::var("FLAVOUR").unwrap());
    reader.note("license", |_| env::var("CARGO_PKG_LICENSE").unwrap());
    reader.marked()"#;

/// Its paths are absolute. A copy that an earlier run left would outlive its original.
const SURVEY_SCRIPT: &str = r#"
    println!("cargo:rerun-if-changed=build.rs");
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR").unwrap()).join(root);
    let mut reader = reader::read("survey", &root);
    _ = fs::copy(root.join("data/copied"), out.join("copy"));
    reader.note("copy", |_| fs::read_to_string(out.join("copy")).ok());
    reader.marked()"#;

/// It declares no input, so Cargo watches all the files of its package, and none of those in `c`.
const NATIVE_SCRIPT: &str = r#"
    let run = |command: &mut Command| assert!(command.status().unwrap().success());
    let object = out.join("value.o");
    let flags = ["-pipe", "-fPIC", "-Ic/local", "-Ic/include", "-c", "c/value.c", "-o"];
    run(Command::new("cc").current_dir(root).args(flags).arg(&object));
    // Without an index, which is dear to make and which rustc makes again.
    run(Command::new("ar").arg("qcS").arg(out.join("libvalue.a")).arg(&object));
    println!("cargo:rustc-link-search=native={}", out.display());
    println!("cargo:rustc-link-lib=static=value");
    println!("cargo:rustc-link-arg=@c/arguments");
    println!("cargo:value={:?}", fs::read(root.join("c/exported")).ok());
    String::new()"#;

/// The user has all three files of `.git`, and a workspace has only the first.
const STAMP_SCRIPT: &str = r#"
    println!("cargo:rerun-if-changed=../../.git/HEAD");
    println!("cargo:rerun-if-changed=../../.git/logs/HEAD");
    println!("cargo:rerun-if-changed=../../.git/refs/heads/one");
    let mut reader = reader::read("stamp", root);
    reader.values.push(format!("links={}", env::var("DEP_VALUE_VALUE").unwrap()));
    reader.marked()"#;

const BUNDLED_SCRIPT: &str = r#"
    println!("cargo:rerun-if-changed=build.rs");
    format!("@@[vendored data={:?}]@@", fs::read("table").ok())"#;

const LEAF: &str = r#"
    pub mod extra;
    pub static TEXTS: [&str; 4] = [
        concat!("@@[readme=", include_str!("../README.md"), "]@@"),
        concat!("@@[linked text=", include_str!("../linked"), "]@@"),
        concat!("@@[description=", env!("CARGO_PKG_DESCRIPTION"), "]@@"),
        concat!("@@[version=", env!("CARGO_PKG_VERSION"), "]@@"),
    ];"#;

/// The first mark is in octal, so that the template is not taken for a value.
const BLOB: &str = r##"
    core::arch::global_asm!(r#"
        .data
        .ascii "\100@[incbin="
        .incbin "data/blob"
        .ascii "]@@"
        .text
    "#);"##;

const SCRIPTED: &str =
    r#"pub const VALUE: &str = include_str!(concat!(env!("OUT_DIR"), "/value"));"#;

fn script(expression: &str) -> String {
    format!(
        r#"#![allow(unused)]
        use std::{{env, fs, path::*, process::Command}};
        fn main() {{
            let (root, out) = (Path::new("../.."), PathBuf::from(env::var("OUT_DIR").unwrap()));
            let value: String = {{ {expression} }};
            fs::write(out.join("value"), value).unwrap();
        }}
        "#
    )
}

/// The text of a source file that holds one value. Its versions have the same size, unless one is empty.
pub(super) fn source(path: &str, n: u8) -> String {
    match path {
        "c/value.c" => format!(
            "#include <value.h>\n#include <options.h>\n\
             const char header[] = HEADER, source[] = \"@@[C source={n}]@@\";\n"
        ),
        OPTIONS if n == 0 => String::new(),
        OPTIONS => format!("const char option[] = \"@@[option={n}]@@\";\n"),
        "c/arguments" => format!("-Wl,-rpath,@@[linker={n}]@@\n"),
        _ if HEADERS.contains(&path) => format!("#define HEADER \"@@[header={path} {n}]@@\"\n"),
        _ => format!("pub const N: &str = \"@@[constant={path} {n}]@@\";\n"),
    }
}

pub(super) fn repository() -> Repository {
    let repository = Repository::new();
    let add = |name: &str, rest: &str, code: &str, expression: Option<&str>| {
        let folder = PACKAGES.iter().find(|package| package.name == name).unwrap().folder;
        let no_std = if ["reader", "embed"].contains(&name) { "" } else { "#![no_std]\n" };
        repository
            .write(&format!("{folder}/Cargo.toml"), &manifest(name, rest))
            .write(&format!("{folder}/src/lib.rs"), &format!("{no_std}{code}\n"));
        if let Some(expression) = expression {
            repository.write(&format!("{folder}/build.rs"), &script(expression));
        }
    };
    let scripted = |rest: &str| format!("{SCRIPTED} pub static KEPT: &str = VALUE; {rest}");
    let reads = "[build-dependencies]\nreader.workspace = true";

    add("reader", "", include_str!("reader.rs"), None);
    add("embed", "[lib]\nproc-macro = true\n[dependencies]\nreader.workspace = true", MACRO, None);
    add("facade", "[dependencies]\nembed.path = '../embed'", "pub use embed::value;", None);
    add(
        "embedded",
        "[dependencies]\nrenamed = { package = 'facade', path = '../../tools/facade' }",
        "pub static VALUE: &str = renamed::value!();",
        None,
    );
    add("leaf", "description = '0'", LEAF, None);
    add(
        "top",
        "[dependencies]\nrenamed = { package = 'leaf', path = '../leaf' }",
        "pub mod table; pub static KEPT: [&str; 2] = [table::N, renamed::extra::N];",
        None,
    );
    add(
        "base",
        &format!("license = '0'\n{reads}"),
        &scripted("pub mod part; pub static PART: &str = part::N;"),
        Some(BASE_SCRIPT),
    );
    add("survey", reads, &scripted(""), Some(SURVEY_SCRIPT));
    add("native", "links = 'value'", "", Some(NATIVE_SCRIPT));
    add("bundled", "", &format!("{SCRIPTED} pub mod part;"), Some(BUNDLED_SCRIPT));
    add(
        "stamp",
        &format!(
            "{reads}\n[dependencies]\nnative.path = '../native'\n\
             renamed = {{ package = 'bundled', version = '0.1' }}"
        ),
        &scripted("pub static VENDORED: [&str; 2] = [renamed::VALUE, renamed::part::N];"),
        Some(STAMP_SCRIPT),
    );
    add("blob", "", BLOB, None);

    let rust = [EXTRA[0], super::reader::BASE_PART, "crates/top/src/table.rs"];
    let others = ["vendor/bundled/src/part.rs", "c/value.c", "c/arguments", HEADERS[1], OPTIONS];
    for path in rust.into_iter().chain(others) {
        repository.write(path, &source(path, 0));
    }
    let texts = ["crates/leaf/README.md", "texts/0", "texts/1", "data/blob", "README.md"];
    let data = ["data/0", "data/2", "data/sized", "data/copied", "migrations/0", "assets/a"];
    let folders = ["folders/0/in/file", "folders/1/in/file", "folders/0/above", "shared"];
    for path in [&texts[..], &data, &folders].concat() {
        repository.write(path, path);
    }
    repository
        .write("Cargo.toml", ROOT)
        .write(".cargo/config.toml", CONFIGURATION)
        .write("vendor/bundled/.cargo-checksum.json", r#"{"files":{}}"#)
        .write(REWRITTEN, "same")
        .link("crates/leaf/linked", "../../texts/0")
        .link("link", "data/0")
        .link("current", "folders/0/in")
        .link("pinned", "folders/1/in");
    repository.git(&["switch", "-qc", "one"]);
    repository.commit();
    repository.git(&["branch", "other"]);
    repository
}

//! Checks the "Must not know" column of the code map in `docs/architecture.md`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use crate::{
    modules::{ModuleTree, Referent},
    packages::{Package, repository_root},
};

/// Something that the code map can forbid a crate to know.
struct Topic {
    /// Its name in the code map, in lower case.
    name: &'static str,
    /// Crates that are forbidden as dependencies, also through other crates of this repository.
    crates: &'static [&'static str],
    /// Paths and macros that the crate's own code may not mention.
    paths: &'static [&'static str],
}

const TOPICS: &[Topic] = &[
    Topic { name: "files", crates: &["tempfile", "walkdir"], paths: &["std::fs", "tokio::fs"] },
    Topic {
        name: "processes",
        crates: &["toki-contain"],
        paths: &["std::process::Command", "tokio::process"],
    },
    Topic {
        name: "the network",
        crates: &[
            "axum",
            "hyper",
            "object_store",
            "reqwest",
            "tokio-postgres",
            "tokio-tungstenite",
        ],
        paths: &["std::net::TcpListener", "std::net::TcpStream", "tokio::net"],
    },
    Topic { name: "http", crates: &["axum", "hyper", "reqwest"], paths: &[] },
    Topic {
        name: "clocks",
        crates: &[],
        paths: &["std::time::Instant::now", "std::time::SystemTime::now"],
    },
    Topic { name: "async", crates: &["futures-util", "tokio"], paths: &["std::future"] },
    Topic {
        name: "the terminal",
        crates: &["clap", "indicatif", "terminal_size"],
        paths: &[
            "eprint",
            "eprintln",
            "print",
            "println",
            "std::io::IsTerminal",
            "std::io::stderr",
            "std::io::stdin",
            "std::io::stdout",
        ],
    },
    Topic {
        name: "the environment",
        crates: &[],
        paths: &[
            "std::env::args",
            "std::env::args_os",
            "std::env::current_dir",
            "std::env::var",
            "std::env::var_os",
            "std::env::vars",
            "std::env::vars_os",
        ],
    },
    Topic { name: "the protocol", crates: &["toki-wire"], paths: &[] },
    Topic { name: "the ledger", crates: &["toki-ledger"], paths: &[] },
    Topic { name: "sql", crates: &[], paths: &["rusqlite", "tokio_postgres"] },
    Topic { name: "git", crates: &["toki-source"], paths: &[] },
    Topic { name: "cargo", crates: &["toki-cargo"], paths: &[] },
    Topic {
        name: "the rest of toki",
        crates: &["toki-blob", "toki-cargo", "toki-model"],
        paths: &[],
    },
];

/// Reads the topics that the code map forbids each crate.
fn code_map() -> BTreeMap<String, Vec<&'static Topic>> {
    let page = fs::read_to_string(repository_root().join("docs/architecture.md")).unwrap();
    let topic = |name: &str| {
        let found = TOPICS.iter().find(|topic| topic.name == name);
        found.unwrap_or_else(|| panic!("the code map forbids {name:?}; add that to TOPICS"))
    };
    let mut map = BTreeMap::new();
    for row in page.lines().filter(|line| line.starts_with("| `toki")) {
        let cells: Vec<_> = row.trim_matches('|').split('|').map(str::trim).collect();
        let topics = cells[2].to_lowercase().split(", ").map(topic).collect();
        map.insert(cells[0].trim_matches('`').to_owned(), topics);
    }
    map
}

/// Returns a package's dependencies, with those of the repository's packages among them.
fn dependencies<'a>(package: &'a Package, all: &'a [Package]) -> BTreeSet<&'a str> {
    let local = all.iter().filter(|other| package.dependencies.contains(&other.name));
    let indirect = local.flat_map(|other| dependencies(other, all));
    package.dependencies.iter().map(String::as_str).chain(indirect).collect()
}

/// Describes each way in which `package` knows one of the topics.
fn violations(package: &Package, all: &[Package], topics: &[&Topic]) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let dependencies = dependencies(package, all);
    let tree = ModuleTree::read(&package.root_file);
    for topic in topics {
        let rule = format!("{} must not know {}", package.name, topic.name);
        for name in topic.crates.iter().filter(|name| dependencies.contains(*name)) {
            found.insert(format!("{rule}, but depends on {name}"));
        }
        for (module, referent) in tree.mentions() {
            let Referent::External(path) = referent else { continue };
            let path = path.join("::") + "::";
            for banned in topic.paths.iter().filter(|it| path.starts_with(&format!("{it}::"))) {
                found.insert(format!("{rule}, but {} uses {banned}", module.join("::")));
            }
        }
    }
    found
}

#[test]
fn the_code_map_lists_exactly_the_published_crates() {
    let published = Package::all().into_iter().filter(|package| package.is_published);
    let published: BTreeSet<_> = published.map(|package| package.name).collect();
    assert_eq!(code_map().into_keys().collect::<BTreeSet<_>>(), published);
}

#[test]
fn no_crate_knows_what_the_code_map_forbids_it() {
    let (all, map) = (Package::all(), code_map());
    let faults: Vec<_> = (all.iter())
        .filter_map(|package| Some(violations(package, &all, map.get(&package.name)?)))
        .flatten()
        .collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn an_indirect_dependency_and_an_imported_path_are_violations() {
    let all = Package::all();
    let worker = all.iter().find(|package| package.name == "toki-worker").unwrap();
    let topics: Vec<_> = TOPICS.iter().collect();
    let found = violations(worker, &all, &topics);
    assert!(found.contains("toki-worker must not know http, but depends on reqwest"));
    assert!(found.contains("toki-worker must not know files, but crate::journal uses std::fs"));
}

//! Checks that a crate's modules do not import one another in a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use crate::{
    modules::{ModuleTree, Referent},
    packages::Package,
};

/// The modules whose items each module uses.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// Returns each largest group of modules in which every one depends on all the others.
fn circles(tree: &ModuleTree) -> BTreeSet<Vec<String>> {
    let mut graph = Graph::new();
    for (user, referent) in tree.mentions() {
        if let Referent::ItemOf(owner) = referent {
            graph.entry(user.join("::")).or_default().insert(owner.join("::"));
        }
    }
    let reach: BTreeMap<_, _> = graph.keys().map(|from| (from, reachable(&graph, from))).collect();
    let circle_of = |module: &String| -> Vec<String> {
        let leads_back = |other: &&String| reach.get(other).is_some_and(|it| it.contains(module));
        reach[module].iter().copied().filter(leads_back).cloned().collect()
    };
    graph.keys().map(circle_of).filter(|circle| circle.len() > 1).collect()
}

/// Returns the modules that `from` depends on, directly or not.
fn reachable<'a>(graph: &'a Graph, from: &'a String) -> BTreeSet<&'a String> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![from]);
    while let Some(module) = pending.pop() {
        pending.extend(graph.get(module).into_iter().flatten().filter(|next| found.insert(*next)));
    }
    found
}

#[test]
fn modules_do_not_import_one_another_in_a_circle() {
    let mut faults = Vec::new();
    for package in Package::all().into_iter().filter(|package| package.is_published) {
        let (name, found) = (&package.name, circles(&ModuleTree::read(&package.root_file)));
        faults.extend(found.iter().map(|circle| format!("{name}: {}", circle.join(", "))));
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn a_circle_is_found_through_re_exports_but_not_through_test_code() {
    let source = "
        pub use self::{a::*, b::B};
        mod a { pub struct A(crate::B); }
        mod b { use super::c; pub struct B(c::C); }
        mod c { use crate::A; pub struct C(Box<A>, crate::d::D); }
        mod d { pub struct D; #[cfg(test)] mod tests { use crate::A; } #[cfg(test)] use crate::B; }
    ";
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, source).unwrap();
    let expected = ["crate::a", "crate::b", "crate::c"].map(String::from).to_vec();
    assert_eq!(circles(&ModuleTree::read(file.path())), BTreeSet::from([expected]));
}

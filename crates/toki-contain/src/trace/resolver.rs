//! Resolves paths as the kernel does, and notes what each result depends on.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use foldhash::HashMap;

/// The number of links after which Linux gives up on a path.
const MOST_LINKS: usize = 40;

/// A resolver of absolute paths, which need not exist. It remembers the links that it has read.
#[derive(Default)]
pub struct Resolver {
    resolved: HashMap<PathBuf, PathBuf>,
    /// The links that were followed, and the folders that `..` was applied to.
    pub passed: Vec<PathBuf>,
}

impl Resolver {
    /// Returns the path with no `..`, and no link but the last component unless `follows_link`.
    pub fn resolve(&mut self, path: &Path, follows_link: bool) -> PathBuf {
        // With a slash at its end, a path names the folder that a link leads to.
        let bytes = path.as_os_str().as_encoded_bytes();
        let mut links_left = MOST_LINKS;
        if follows_link || bytes.ends_with(b"/") || bytes.ends_with(b"/.") {
            self.follow(path, &mut links_left)
        } else {
            self.resolve_parent(path, &mut links_left)
        }
    }

    /// Forgets the links that were read, since one may have been made, moved or removed.
    pub fn forget(&mut self) {
        self.resolved.clear();
    }

    fn follow(&mut self, path: &Path, links_left: &mut usize) -> PathBuf {
        if let Some(known) = self.resolved.get(path) {
            return known.clone();
        }
        let mut resolved = self.resolve_parent(path, links_left);
        if *links_left > 0
            && let Ok(target) = fs::read_link(&resolved)
        {
            *links_left -= 1;
            let target = resolved.with_file_name("").join(target);
            self.passed.push(resolved);
            resolved = self.follow(&target, links_left);
        }
        // A link such as `/proc/PID/cwd` changes with no call that names it.
        if !path.starts_with("/proc") {
            self.resolved.insert(path.to_owned(), resolved.clone());
        }
        resolved
    }

    fn resolve_parent(&mut self, path: &Path, links_left: &mut usize) -> PathBuf {
        let mut components = path.components();
        match components.next_back() {
            Some(Component::Normal(name)) => {
                self.follow(components.as_path(), links_left).join(name)
            }
            Some(Component::ParentDir) => {
                let mut folder = self.follow(components.as_path(), links_left);
                self.passed.push(folder.clone());
                folder.pop();
                folder
            }
            _ => path.to_owned(),
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn random_paths_through_links_resolve_as_the_kernel_resolves_them() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("a/b")).unwrap();
        let links = [("up", "a/b/.."), ("a/deep", "b"), ("a/b/top", "../.."), ("loop", "loop")];
        for (link, target) in links {
            symlink(target, root.join(link)).unwrap();
        }
        symlink(root.join("a/deep"), root.join("far")).unwrap();

        let names = ["a", "b", "up", "deep", "top", "far", "loop", "..", ".", "absent"];
        let (mut random, mut resolver, mut compared) =
            (fastrand::Rng::with_seed(1), Resolver::default(), 0);
        for _ in 0..5000 {
            let mut path = root.clone();
            path.extend((0..random.usize(1..5)).map(|_| names[random.usize(..names.len())]));
            let resolved = resolver.resolve(&path, true);
            if let Ok(expected) = path.canonicalize() {
                assert_eq!(resolved, expected, "{path:?}");
                compared += 1;
            }
        }
        assert!(compared > 500);
        assert!(links.iter().all(|(link, _)| resolver.passed.contains(&root.join(link))));
        assert_eq!(resolver.resolve(&root.join("up/deep"), false), root.join("a/deep"));
        assert_eq!(resolver.resolve(&root.join("far/x/y"), true), root.join("a/b/x/y"));
    }
}

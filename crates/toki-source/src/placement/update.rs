//! Updates a layout to a source that differs only in files' contents, in time proportional to the
//! difference.

use std::thread;

use toki_model::{GitSource, ObjectId};

use super::layout::{Edits, Layout, content, is_attributes_file};
use crate::{
    Kind,
    git::{self, join_thread},
    listing::{from_native, join},
    object_database::ObjectDatabase,
    pack,
};

/// The changes that take a layout to another source.
pub(crate) struct LayoutUpdate {
    source: GitSource,
    /// Whether the new tree differs from its commit's.
    dirty: bool,
    /// The new blobs, each with the index of its item in the outermost layer.
    items: Vec<(usize, ObjectId)>,
}

impl Layout {
    /// Whether `source` differs from this layout's only in its outermost tree and commit.
    pub(crate) fn differs_only_in_tree(&self, source: &GitSource) -> bool {
        let GitSource { tree, commit, uncommitted, .. } = source.clone();
        tree.format() == self.source.tree.format()
            && GitSource { tree, commit, uncommitted, ..self.source.clone() } == *source
    }

    /// Returns the update that leads to `source`. Returns `None` if more than contents differ, or
    /// on any error; [`Layout::resolve`] then reports the error.
    pub(crate) fn plan_update(
        &self,
        objects: &ObjectDatabase,
        source: &GitSource,
    ) -> Option<LayoutUpdate> {
        let diff = objects.git().call("diff-tree -r -z --no-renames --ignore-submodules=none");
        let diff = diff.arg(self.source.tree.as_str()).arg(source.tree.as_str());
        let (found, output) = thread::scope(|scope| {
            let output = scope.spawn(|| diff.run());
            (pack::resolve(objects.git(), pack::roots(source)), join_thread(output))
        });
        let (found, output) = (found.ok()?, output.ok()?);
        let committed = source.commit.as_ref().map(|commit| found.get(&pack::tree_of(commit)));
        let dirty = committed.flatten() != Some(&source.tree);
        let is_dirty_below = self.repositories().skip(1).any(|layer| layer.dirty);
        if pack::roots(source).any(|name| !found.contains_key(&name))
            || pack::objects(source).any(|object| object.format() != objects.format)
            || ((dirty || is_dirty_below) && !source.uncommitted)
        {
            return None;
        }

        let records: Vec<_> = git::records(&output).collect();
        let known = &self.layers[0].items;
        let item = |[change, path]: &[&[u8]; 2]| {
            let words: Vec<_> = change.split(|&byte| byte == b' ').collect();
            let [_, mode, _, object, b"M"] = words[..] else { return None };
            let number = known.binary_search_by(|item| item.path.as_slice().cmp(path)).ok()?;
            let item = &known[number];
            (item.kind.is_file()
                && Kind::from_mode(mode) == Ok(item.kind)
                && !is_attributes_file(item))
            .then_some((number, git::object_id(object).ok()?))
        };
        let items = records.as_chunks().0.iter().map(item).collect::<Option<_>>()?;
        Some(LayoutUpdate { source: source.clone(), dirty, items })
    }

    /// Applies an update, and records which entries it changed.
    pub(crate) fn apply_update(&mut self, LayoutUpdate { source, dirty, items }: LayoutUpdate) {
        let layer = &mut self.layers[0];
        (layer.commit, layer.dirty) = (source.commit.clone(), dirty);
        for (number, object) in &items {
            layer.items[*number].object = object.clone();
        }

        let (layer, mut entries) = (&self.layers[0], Vec::new());
        let attributes = layer.attributes();
        for (number, object) in items {
            let item = &layer.items[number];
            let path = join(&layer.folder, &item.path);
            // The overlay may replace this path.
            if self.origins.get(&path) == Some(&(0, number))
                && let Ok(at) = self.entries.binary_search_by(|it| from_native(&it.path).cmp(&path))
            {
                let entry = &mut self.entries[at];
                (entry.content, entry.object) = (content(item, &attributes), Some(object));
                entries.push(entry.clone());
            }
        }
        self.edits = Some(Edits { since: self.source.identity(), entries });
        self.source = source;
    }
}

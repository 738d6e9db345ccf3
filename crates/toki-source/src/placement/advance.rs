//! Takes a layout to a source that differs only in the contents of files, at the cost of the difference.

use toki_model::{GitSource, ObjectId, SourceId};

use super::layout::{Layout, content, holds_attributes};
use crate::{
    Entry, Kind, git,
    listing::{from_native, join},
    pack,
    store::Objects,
};

/// How a layout differs from the one that it was.
#[derive(Debug)]
pub(super) struct Edits {
    pub(super) since: SourceId,
    pub(super) entries: Vec<Entry>,
}

/// What a layout must change. Each item is one of the outermost layer's, by its number.
pub(crate) struct Advance {
    source: GitSource,
    dirty: bool,
    items: Vec<(usize, ObjectId)>,
}

impl Layout {
    /// Whether all but the outermost tree and its commit is the same.
    pub(crate) fn is_framed_like(&self, source: &GitSource) -> bool {
        let GitSource { tree, commit, uncommitted, .. } = source.clone();
        tree.format() == self.source.tree.format()
            && GitSource { tree, commit, uncommitted, ..self.source.clone() } == *source
    }

    /// None if more than contents differ, or anything is amiss, which resolving it whole then names.
    pub(crate) fn way_to(&self, objects: &Objects, source: &GitSource) -> Option<Advance> {
        let found = pack::resolve(objects.git(), pack::roots(source)).ok()?;
        let committed = source.commit.as_ref().map(|commit| found.get(&pack::tree_of(commit)));
        let dirty = committed.flatten() != Some(&source.tree);
        let is_dirty_below = self.repositories().skip(1).any(|layer| layer.dirty);
        if pack::roots(source).any(|name| !found.contains_key(&name))
            || pack::objects(source).any(|object| object.format() != objects.format)
            || ((dirty || is_dirty_below) && !source.uncommitted)
        {
            return None;
        }

        let diff = objects.git().call("diff-tree -r -z --no-renames --ignore-submodules=none");
        let output = diff.arg(self.source.tree.as_str()).arg(source.tree.as_str()).run().ok()?;
        let records: Vec<_> = git::records(&output).collect();
        let known = &self.layers[0].items;
        let item = |[change, path]: &[&[u8]; 2]| {
            let words: Vec<_> = change.split(|&byte| byte == b' ').collect();
            let [_, mode, _, object, b"M"] = words[..] else { return None };
            let number = known.binary_search_by(|item| item.path.as_slice().cmp(path)).ok()?;
            let item = &known[number];
            (item.kind.is_file()
                && Kind::from_mode(mode) == Ok(item.kind)
                && !holds_attributes(item))
            .then_some((number, git::object_id(object).ok()?))
        };
        let items = records.as_chunks().0.iter().map(item).collect::<Option<_>>()?;
        Some(Advance { source: source.clone(), dirty, items })
    }

    pub(crate) fn advance(&mut self, Advance { source, dirty, items }: Advance) {
        let layer = &mut self.layers[0];
        (layer.commit, layer.dirty) = (source.commit.clone(), dirty);
        items.iter().for_each(|(number, object)| layer.items[*number].object = object.clone());

        let (layer, mut entries) = (&self.layers[0], Vec::new());
        let attributes = layer.attributes();
        for (number, object) in items {
            let item = &layer.items[number];
            let path = join(&layer.folder, &item.path);
            // The overlay may cover it.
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

//! Reads a crate's modules, and resolves the paths that they mention. Test code is left out.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{
    Attribute, Expr, Item, ItemUse, Macro, Token, UseTree, Visibility,
    punctuated::Punctuated,
    visit::{self, Visit},
};

/// The segments of a Rust path. A module's own path starts with `crate`.
pub(crate) type Segments = Vec<String>;

/// The modules of one crate, by path.
#[derive(Default)]
pub(crate) struct ModuleTree(BTreeMap<Segments, Module>);

/// The names that one module defines, imports and mentions.
#[derive(Default)]
struct Module {
    definitions: BTreeSet<String>,
    /// The path behind each imported or re-exported name.
    imports: BTreeMap<String, Segments>,
    /// The names in `imports` that it does not re-export.
    private_imports: BTreeSet<String>,
    /// The modules that it imports or re-exports with `*`.
    globs: Vec<Segments>,
    /// Every path in its code and private imports, as written. A re-export is no mention.
    mentions: BTreeSet<Segments>,
}

/// What a path refers to.
pub(crate) enum Referent {
    /// A module of this crate.
    Module(Segments),
    /// An item that this module of the crate defines.
    ItemOf(Segments),
    /// Anything else, with imports expanded: another crate's item, a macro or a local name.
    External(Segments),
}

impl ModuleTree {
    /// Reads the crate that starts at `root_file`, with the modules of every platform.
    pub(crate) fn read(root_file: &Path) -> Self {
        let mut tree = Self::default();
        tree.add_file(&vec!["crate".to_owned()], root_file, root_file.parent().unwrap());
        tree
    }

    /// Returns each module with each thing that it mentions.
    pub(crate) fn mentions(&self) -> impl Iterator<Item = (&Segments, Referent)> {
        self.0.iter().flat_map(move |(path, module)| {
            module.mentions.iter().map(move |mention| (path, self.resolve(path, mention)))
        })
    }

    /// Adds the module in `file`, and its descendants, whose files are in `folder`.
    fn add_file(&mut self, path: &Segments, file: &Path, folder: &Path) {
        let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        let parsed = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        self.add_items(path, &parsed.items, file, folder);
    }

    /// Adds items to a module. One that has a file for each platform gets the items of all.
    fn add_items(&mut self, path: &Segments, items: &[Item], file: &Path, folder: &Path) {
        let module = self.0.entry(path.clone()).or_default();
        let mut children = Vec::new();
        for item in items {
            match item {
                Item::Mod(child) => children.push(child),
                _ => {
                    module.definitions.extend(defined_name(item));
                    module.visit_item(item);
                }
            }
        }
        for child in children.into_iter().filter(|child| !is_for_tests(&child.attrs)) {
            let name = child.ident.to_string();
            let (path, folder) = (joined(path, &name), folder.join(name));
            let platform_files: Vec<_> = child.attrs.iter().filter_map(platform_file).collect();
            if let Some((_, items)) = &child.content {
                self.add_items(&path, items, file, &folder);
            } else if platform_files.is_empty() {
                let beside = folder.with_extension("rs");
                let file = if beside.exists() { beside } else { folder.join("mod.rs") };
                self.add_file(&path, &file, &folder);
            }
            for file in platform_files.iter().map(|name| file.with_file_name(name)) {
                self.add_file(&path, &file, file.parent().unwrap());
            }
        }
    }

    /// Resolves `path` as it is written in the module `from`.
    fn resolve(&self, from: &Segments, path: &[String]) -> Referent {
        let mut module = from.clone();
        for (index, name) in path.iter().enumerate() {
            let rest = &path[index + 1..];
            module = match self.look_up(&module, name) {
                Some(Referent::Module(inner)) => inner,
                Some(item @ Referent::ItemOf(_)) => return item,
                Some(Referent::External(start)) => {
                    return Referent::External([&start, rest].concat());
                }
                None => return Referent::External(path.to_vec()),
            };
        }
        Referent::Module(module)
    }

    /// Returns what `name` means in a module, following imports to the definition.
    fn look_up(&self, path: &Segments, name: &str) -> Option<Referent> {
        let module = &self.0[path];
        let child = joined(path, name);
        match name {
            "crate" => Some(Referent::Module(path[..1].to_vec())),
            "self" => Some(Referent::Module(path.clone())),
            "super" => Some(Referent::Module(path[..path.len() - 1].to_vec())),
            _ if self.0.contains_key(&child) => Some(Referent::Module(child)),
            _ if module.definitions.contains(name) => Some(Referent::ItemOf(path.clone())),
            _ => match module.imports.get(name) {
                // In `use walkdir::walkdir`, the first name is the crate and not the import.
                Some(import) if import[0] == name => Some(Referent::External(import.clone())),
                Some(import) => Some(self.resolve(path, import)),
                None => self.look_up_in_globs(path, name),
            },
        }
    }

    /// Searches the modules that are imported with `*` by a path from `crate`, `self` or a child.
    fn look_up_in_globs(&self, path: &Segments, name: &str) -> Option<Referent> {
        self.0[path].globs.iter().find_map(|glob| {
            let source = match glob[0].as_str() {
                "crate" => glob.clone(),
                "self" => [path, &glob[1..]].concat(),
                _ => [&path[..], glob].concat(),
            };
            let is_private = self.0.get(&source)?.private_imports.contains(name);
            if is_private { None } else { self.look_up(&source, name) }
        })
    }
}

impl Module {
    /// Notes every name in one `use` item.
    fn import(&mut self, prefix: &Segments, tree: &UseTree, is_private: bool) {
        let (original, alias) = match tree {
            UseTree::Path(step) => {
                let prefix = joined(prefix, &step.ident.to_string());
                return self.import(&prefix, &step.tree, is_private);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.import(prefix, tree, is_private);
                }
                return;
            }
            UseTree::Glob(_) => return self.globs.push(prefix.clone()),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        let path =
            if original == "self" { prefix.clone() } else { joined(prefix, &original.to_string()) };
        let name = alias.unwrap_or_else(|| path[path.len() - 1].clone());
        if is_private {
            self.mentions.insert(path.clone());
            self.private_imports.insert(name.clone());
        }
        self.imports.insert(name, path);
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let attributes = match item {
            Item::Fn(item) => &item.attrs[..],
            Item::Impl(item) => &item.attrs,
            Item::Use(item) => &item.attrs,
            _ => &[],
        };
        if !is_for_tests(attributes) {
            visit::visit_item(self, item);
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.import(&Vec::new(), &item.tree, matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A lone name is a variable, or something that an import or definition accounts for.
        if path.segments.len() > 1 {
            self.mentions.insert(path.segments.iter().map(|it| it.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &Macro) {
        self.mentions.insert(call.path.segments.iter().map(|it| it.ident.to_string()).collect());
        if let Ok(arguments) = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
        {
            for argument in &arguments {
                self.visit_expr(argument);
            }
        }
    }
}

/// Returns the file that `#[cfg_attr(PLATFORM, path = "FILE")]` names.
fn platform_file(attribute: &Attribute) -> Option<String> {
    let arguments = attribute.meta.require_list().ok()?.tokens.to_string();
    Some(arguments.split_once("path = ")?.1.trim_matches('"').to_owned())
}

fn joined(path: &[String], name: &str) -> Segments {
    [path, &[name.to_owned()]].concat()
}

/// Whether the attributes include `#[cfg(test)]` or `#[cfg(all(test, …))]`.
fn is_for_tests(attributes: &[Attribute]) -> bool {
    let lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.filter(|list| list.path.is_ident("cfg")).any(|list| {
        let condition = list.tokens.to_string().replace(' ', "");
        condition == "test" || condition.starts_with("all(test,")
    })
}

fn defined_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

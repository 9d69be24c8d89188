//! Which module of a crate uses which, read from the source.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{UseTree, Visibility, visit::Visit};
use walkdir::WalkDir;

/// A path as its segments. The crate's root module has none.
pub type Segments = Vec<String>;

/// The paths that one file names.
#[derive(Default)]
pub struct NamedPaths {
    /// In its code and its private imports. To pass a name on with `pub use` is no use of it.
    pub used: Vec<Segments>,
    /// In its `use` items, which other modules can name too.
    imported: Vec<Segments>,
}

fn add_import(paths: &mut Vec<Segments>, start: &[String], tree: &UseTree) {
    let with = |name: &dyn ToString| [start, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => add_import(paths, &with(&path.ident), &path.tree),
        UseTree::Name(name) => paths.push(with(&name.ident)),
        UseTree::Rename(rename) => paths.push(with(&rename.ident)),
        UseTree::Glob(_) => paths.push(with(&"*")),
        UseTree::Group(group) => {
            for item in &group.items {
                add_import(paths, start, item);
            }
        }
    }
}

impl Visit<'_> for NamedPaths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        add_import(&mut self.imported, &[], &item.tree);
        if matches!(item.vis, Visibility::Inherited) {
            add_import(&mut self.used, &[], &item.tree);
        }
    }

    /// `pub(in crate::lifecycle)` uses nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.used.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    /// The parser does not look into a macro's arguments. As text, they have a blank between any two tokens.
    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        let text = call.tokens.to_string().replace(" :: ", "::").replace("\\\"", "");
        let outside_strings: String = text.split('"').step_by(2).collect();
        for word in outside_strings.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter)) {
            if word.contains("::") {
                self.used.push(word.split("::").map(String::from).collect());
            }
        }
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if module.ident != "tests" {
            syn::visit::visit_item_mod(self, module);
        }
    }
}

pub struct Modules(pub BTreeMap<Segments, NamedPaths>);

impl Modules {
    /// The modules of the crate whose root file is in this folder.
    pub fn below(folder: &Path) -> Self {
        let mut modules = BTreeMap::new();
        for entry in WalkDir::new(folder) {
            let file = entry.unwrap().into_path();
            if file.extension().is_none_or(|extension| extension != "rs") || file.starts_with(folder.join("bin")) {
                continue;
            }
            let within = file.strip_prefix(folder).unwrap().with_extension("");
            let mut module: Segments = within.iter().map(|name| name.to_str().unwrap().to_owned()).collect();
            if module.last().unwrap() == "mod" || module == ["lib"] || module == ["main"] {
                module.pop();
            }
            let mut paths = NamedPaths::default();
            paths.visit_file(&syn::parse_file(&fs::read_to_string(&file).unwrap()).unwrap());
            modules.insert(module, paths);
        }
        Self(modules)
    }

    /// The module that defines what `path` names, when it is written in `user`. `None` if that is in another crate.
    pub fn home_of(&self, user: &[String], path: &[String]) -> Option<Segments> {
        let mut module = user.to_vec();
        for (place, segment) in path.iter().enumerate() {
            let child = [&module[..], std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => module.clear(),
                "self" => {}
                "super" => module.truncate(module.len() - 1),
                _ if self.0.contains_key(&child) && path.len() > 1 => module = child,
                _ if place == 0 => return None,
                name => return Some(self.home_of_import(&module, name).unwrap_or(module)),
            }
        }
        Some(module)
    }

    fn home_of_import(&self, module: &[String], name: &str) -> Option<Segments> {
        let import = self.0[module].imported.iter().find(|path| path.last().unwrap() == name)?;
        if import[..] == ["self", name] {
            return None;
        }
        self.home_of(module, import)
    }

    /// For each folder, which of its files and subfolders each of them uses. The folder's own file is called `mod`.
    pub fn uses_by_folder(&self) -> BTreeMap<Segments, BTreeMap<String, BTreeSet<String>>> {
        let mut folders: BTreeMap<Segments, BTreeMap<String, BTreeSet<String>>> = BTreeMap::new();
        for (user, paths) in &self.0 {
            for used in paths.used.iter().filter_map(|path| self.home_of(user, path)) {
                if used == *user {
                    continue;
                }
                let depth = user.iter().zip(&used).take_while(|(ours, theirs)| ours == theirs).count();
                let member = |module: &Segments| module.get(depth).cloned().unwrap_or("mod".into());
                let folder = folders.entry(user[..depth].to_vec()).or_default();
                folder.entry(member(user)).or_default().insert(member(&used));
            }
        }
        folders
    }
}

use std::collections::{BTreeMap, BTreeSet};

use crate::{files, root};

/// For each top-level module of a crate, the others that it uses.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The names that follow `crate::` in a file, apart from its comments and tests.
fn names_used(source: &str) -> Vec<String> {
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = source.lines().filter(|line| !line.trim().starts_with("//")).collect();
    let mut names = Vec::new();
    for rest in code.replace("(in crate::", "(").split("crate::").skip(1) {
        let group =
            rest.strip_prefix('{').map_or(rest.split(',').next(), |it| it.split('}').next());
        names.extend(
            group.unwrap().split(',').filter_map(|path| words(path).next()).map(String::from),
        );
    }
    names
}

fn imports_of(package: &str) -> Imports {
    let folder = root().join(package).join("src");
    let lib = std::fs::read_to_string(folder.join("lib.rs")).unwrap();
    let exports: Vec<_> = lib.lines().filter_map(|line| line.strip_prefix("pub use ")).collect();
    let module_of = |name: &str| {
        if lib.contains(&format!("mod {name};")) {
            return name.to_owned();
        }
        let named = exports.iter().find(|export| words(export).any(|word| word == name));
        let export = named.or(exports.iter().find(|export| export.ends_with("::*;")));
        words(export.unwrap()).next().unwrap().to_owned()
    };
    let mut imports = Imports::new();
    for (path, source) in files(&folder, "rs") {
        let path = path.strip_prefix(&folder).unwrap().with_extension("");
        if path.iter().any(|part| part == "tests") {
            continue;
        }
        let module = path.iter().next().unwrap().to_str().unwrap();
        let used = names_used(&source).into_iter().map(|name| module_of(&name));
        imports.entry(module.into()).or_default().extend(used.filter(|used| used != module));
    }
    imports
}

/// Removes modules that use no remaining one until none can go. What is left is in or above a circle.
fn circles(mut imports: Imports) -> Imports {
    loop {
        let remaining: BTreeSet<_> = imports.keys().cloned().collect();
        imports.retain(|_, used| !used.is_disjoint(&remaining));
        if imports.len() == remaining.len() {
            return imports;
        }
    }
}

#[test]
fn no_folders_import_each_other_in_a_circle() {
    for package in ["core", "runtime-smol", "sim"] {
        assert_eq!(circles(imports_of(package)), Imports::new(), "in {package}");
    }
}

#[test]
fn a_scaler_that_used_a_source_would_be_found() {
    let mut imports = imports_of("core");
    imports.get_mut("scaler").unwrap().insert("sources".into());
    assert!(circles(imports).contains_key("scaler"));
}

#[test]
fn the_general_parts_of_the_core_name_neither_fission_nor_yuanrong() {
    for folder in ["scaler", "routing", "kube", "leases"] {
        for (path, source) in files(&root().join("core/src").join(folder), "rs") {
            let source = source.to_lowercase();
            assert!(
                !source.contains("fission") && !source.contains("yuanrong"),
                "{}",
                path.display()
            );
        }
    }
}

//! Compares every name that serde reads or writes in the workspace with `serialized_names.txt`.
//!
//! Most stored and wire types have `#[serde(default)]`, so a renamed field would load as empty, with
//! no error. The source is parsed because no sample holds every optional field and variant.

use std::path::Path;

use heck::{ToKebabCase, ToSnakeCase};
use syn::punctuated::Punctuated;
use syn::visit::Visit;
use syn::{Attribute, Expr, Fields, Ident, Lit, Meta, Token};
use walkdir::WalkDir;

/// One `Type: name name` line for each type. The label before the colon is not compared.
const PINNED_NAMES: &str = include_str!("serialized_names.txt");

#[derive(Default)]
struct NameCollector {
    lines: Vec<String>,
}

/// The items of all attributes of one name, such as `default` in `#[serde(default)]`.
fn list_arguments(attributes: &[Attribute], name: &str) -> Vec<Meta> {
    let matching = attributes.iter().filter(|attribute| attribute.path().is_ident(name));
    let parser = Punctuated::<Meta, Token![,]>::parse_terminated;
    matching.flat_map(|attribute| attribute.parse_args_with(parser).unwrap()).collect()
}

/// The option's string, or an empty one for a flag.
fn get_serde_option(attributes: &[Attribute], key: &str) -> Option<String> {
    let option =
        list_arguments(attributes, "serde").into_iter().find(|it| it.path().is_ident(key))?;
    match option {
        Meta::NameValue(syn::MetaNameValue { value: Expr::Lit(value), .. }) => match value.lit {
            Lit::Str(text) => Some(text.value()),
            _ => panic!("serde option {key} is not a string"),
        },
        _ => Some(String::new()),
    }
}

fn derives_serde(attributes: &[Attribute]) -> bool {
    list_arguments(attributes, "derive").iter().any(|derived| {
        let name = &derived.path().segments.last().unwrap().ident;
        name == "Serialize" || name == "Deserialize"
    })
}

fn get_serialized_name(
    ident: &Ident,
    own: &[Attribute],
    container: &[Attribute],
) -> Option<String> {
    if ["skip", "flatten"].iter().any(|key| get_serde_option(own, key).is_some()) {
        return None;
    }
    let name = syn::ext::IdentExt::unraw(ident).to_string();
    get_serde_option(own, "rename").or(match get_serde_option(container, "rename_all").as_deref() {
        None => Some(name),
        Some("snake_case") => Some(name.to_snake_case()),
        Some("kebab-case") => Some(name.to_kebab_case()),
        Some("lowercase") => Some(name.to_lowercase()),
        Some("UPPERCASE" | "SCREAMING_SNAKE_CASE") => Some(name.to_snake_case().to_uppercase()),
        Some(rule) => panic!("add rename_all = {rule:?} to this test"),
    })
}

fn list_field_names(fields: &Fields, container: &[Attribute]) -> Vec<String> {
    let named = fields.iter().filter_map(|field| Some((field.ident.as_ref()?, &field.attrs)));
    named.filter_map(|(ident, own)| get_serialized_name(ident, own, container)).collect()
}

impl NameCollector {
    fn add_type(&mut self, ident: &Ident, attributes: &[Attribute], mut names: Vec<String>) {
        names.extend(get_serde_option(attributes, "tag").map(|tag| format!("tag={tag}")));
        names.sort();
        if derives_serde(attributes) && !names.is_empty() {
            self.lines.push(format!("{ident}: {}", names.join(" ")));
        }
    }
}

impl Visit<'_> for NameCollector {
    fn visit_item_struct(&mut self, item: &syn::ItemStruct) {
        self.add_type(&item.ident, &item.attrs, list_field_names(&item.fields, &item.attrs));
    }

    fn visit_item_enum(&mut self, item: &syn::ItemEnum) {
        let mut names = Vec::new();
        for variant in &item.variants {
            if let Some(name) = get_serialized_name(&variant.ident, &variant.attrs, &item.attrs) {
                let fields = list_field_names(&variant.fields, &variant.attrs);
                names.extend(fields.iter().map(|field| format!("{name}.{field}")));
                names.push(name);
            }
        }
        self.add_type(&item.ident, &item.attrs, names);
    }
}

fn collect_workspace_names() -> Vec<String> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let is_searched = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_excluded =
            name.starts_with('.') || ["target", "tests", "examples"].contains(&&*name);
        entry.depth() == 0 || !is_excluded
    };
    let mut collector = NameCollector::default();
    for entry in WalkDir::new(workspace).into_iter().filter_entry(is_searched) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            collector
                .visit_file(&syn::parse_file(&std::fs::read_to_string(path).unwrap()).unwrap());
        }
    }
    collector.lines.sort();
    collector.lines
}

#[test]
fn every_serialized_name_is_pinned() {
    let mut unpinned = collect_workspace_names();
    let mut missing = Vec::new();
    for line in PINNED_NAMES.lines().filter(|line| !line.starts_with('#')) {
        let (_, expected) = line.split_once(':').unwrap();
        match unpinned.iter().position(|actual| actual.split_once(':').unwrap().1 == expected) {
            Some(index) => drop(unpinned.remove(index)),
            None => missing.push(line),
        }
    }
    assert!(
        missing.is_empty() && unpinned.is_empty(),
        "Add new names to serialized_names.txt. Keep a released name with #[serde(rename)], or \
         migrate the data.\nPinned, but not in the source:\n{}\nIn the source, but not pinned:\n{}\n",
        missing.join("\n"),
        unpinned.join("\n")
    );
}

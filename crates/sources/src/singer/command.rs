//! A tap's command line, and the config and catalog that it names.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::Value;

use super::catalog::Catalog;
use crate::{
    Program, Secret,
    redact::{OutputRedactor, find_url_secret},
};

const CONFIG_OPTIONS: [&str; 2] = ["--config", "-c"];
const CATALOG_OPTIONS: [&str; 3] = ["--catalog", "--properties", "-p"];
/// A shorter value would match too much other text.
const MIN_REDACTED_BYTES: usize = 4;

pub(super) struct TapCommand {
    arguments: Vec<String>,
    directory: PathBuf,
    timeout: Duration,
    /// Each scalar in the config files, with its key.
    config_values: Vec<(String, String)>,
    catalog_argument: Option<OptionValue>,
    /// `None` if the arguments name no catalog that can be read.
    pub catalog: Option<Catalog>,
    pub start_date: Option<Value>,
}

/// The position of an option's value in the arguments.
#[derive(Clone, Copy)]
struct OptionValue {
    index: usize,
    /// Nonzero in the form `--name=value`.
    offset: usize,
}

impl TapCommand {
    /// A file that cannot be read is ignored, because its path may be in a container.
    pub fn new(arguments: Vec<String>, directory: &Path, timeout: Duration) -> Self {
        let get_text = |value: OptionValue| &arguments[value.index][value.offset..];
        let (mut config_values, mut start_date) = (Vec::new(), None);
        // The Meltano SDK merges several configs in order.
        for name in find_option_values(&arguments, &CONFIG_OPTIONS).into_iter().map(get_text) {
            if name == "ENV" {
                start_date = read_start_date_variable(&arguments).or(start_date);
            } else if let Some(config) = read_json_file(&directory.join(name)) {
                start_date = config.get("start_date").cloned().or(start_date);
                collect_values("", &config, &mut config_values);
            }
        }
        let read_catalog =
            |value| Some((value, Catalog::new(read_json_file(&directory.join(get_text(value)))?)?));
        let (catalog_argument, catalog) =
            find_option_values(&arguments, &CATALOG_OPTIONS).into_iter().rev().find_map(read_catalog).unzip();
        let directory = directory.to_owned();
        Self { arguments, directory, timeout, config_values, catalog_argument, catalog, start_date }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// `catalog_path` replaces the path of the user's catalog.
    pub fn build_program(&self, catalog_path: Option<&Path>) -> Program {
        let mut arguments: Vec<OsString> = self.arguments.iter().map(OsString::from).collect();
        if let (Some(path), Some(OptionValue { index, offset })) = (catalog_path, self.catalog_argument) {
            arguments[index] = self.arguments[index][..offset].into();
            arguments[index].push(path);
        }
        let secrets = self.config_values.iter().flat_map(|(key, value)| {
            let password =
                find_url_secret(value).filter(|secret| secret.expose().len() >= MIN_REDACTED_BYTES);
            [Secret::from_named_value(key, value), password]
        });
        Program::new(arguments, &self.directory, self.timeout).with_redacted_secrets(secrets.flatten())
    }

    /// Builds the redactor for output that is stored. A secret can have any key, so every config value counts as one.
    pub fn build_strict_redactor(&self) -> OutputRedactor {
        let mut secrets = Vec::new();
        for (_, value) in &self.config_values {
            secrets.push(Secret::new(value));
            secrets.extend(find_url_secret(value));
        }
        secrets.retain(|secret| secret.expose().len() >= MIN_REDACTED_BYTES);
        OutputRedactor::new(&secrets, &self.arguments)
    }
}

fn find_option_values(arguments: &[String], names: &[&str]) -> Vec<OptionValue> {
    let mut values = Vec::new();
    for (index, argument) in arguments.iter().enumerate() {
        match argument.split_once('=') {
            Some((name, _)) if names.contains(&name) => {
                values.push(OptionValue { index, offset: name.len() + 1 })
            }
            None if names.contains(&argument.as_str()) && index + 1 < arguments.len() => {
                values.push(OptionValue { index: index + 1, offset: 0 });
            }
            _ => {}
        }
    }
    values
}

fn read_json_file(path: &Path) -> Option<Value> {
    // Reading a pipe would take its content from the tap.
    if !path.is_file() {
        return None;
    }
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// With `--config ENV`, the Meltano SDK reads variables that start with the tap's name.
fn read_start_date_variable(arguments: &[String]) -> Option<Value> {
    let mut names = arguments.iter().filter_map(|argument| argument.rsplit('/').next());
    let prefix = names.find(|name| name.starts_with("tap-"))?.to_uppercase().replace('-', "_");
    std::env::var(format!("{prefix}_START_DATE")).ok().map(Value::from)
}

/// A nested value's key includes those of its parents, so that all of `credentials` is secret.
fn collect_values(key: &str, value: &Value, values: &mut Vec<(String, String)>) {
    match value {
        Value::Object(members) => {
            for (name, member) in members {
                collect_values(&format!("{key}.{name}"), member, values);
            }
        }
        Value::Array(elements) => {
            for element in elements {
                collect_values(key, element, values);
            }
        }
        Value::String(text) => values.push((key.to_owned(), text.clone())),
        Value::Number(number) => values.push((key.to_owned(), number.to_string())),
        Value::Bool(_) | Value::Null => {}
    }
}

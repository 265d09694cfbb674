//! Reads a scenario and the files that it names, and reports a mistake with its file and line.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use ebb_core::api::Kind;
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

use super::check::check_manifest;
use super::{EbbSettings, Expectation, FORMAT, Manifest, Ref, Scenario, Span, Step, WorldSettings};

const FILE_BYTES_MAX: u64 = 16 << 20;

/// A mistake in a scenario. Its `Display` gives the file, the line and the cause.
#[derive(thiserror::Error)]
#[error("{}{}: {message}", file.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct ScenarioError {
    file: PathBuf,
    line: Option<u64>,
    message: String,
}

/// A test that returns this error prints it with `Debug`.
impl std::fmt::Debug for ScenarioError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self}")
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a scenario, which begins with `version: 1`")]
struct File {
    version: Spanned<u32>,
    #[serde(default)]
    seed: u64,
    duration: Span,
    #[serde(default)]
    ebb: EbbSettings,
    #[serde(default)]
    world: WorldSettings,
    #[serde(default)]
    files: Vec<Spanned<PathBuf>>,
    #[serde(default)]
    manifests: Vec<Spanned<Manifest>>,
    #[serde(default)]
    steps: Vec<Spanned<Step>>,
    #[serde(default)]
    expect: Vec<Spanned<Expectation>>,
}

impl Scenario {
    /// Reads a scenario file. The manifests that it names are found from its folder.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ScenarioError> {
        let path = path.as_ref();
        parse(
            &load(path).map_err(|message| ScenarioError {
                file: path.into(),
                line: None,
                message,
            })?,
            path,
        )
    }
}

impl FromStr for Scenario {
    type Err = ScenarioError;

    fn from_str(yaml: &str) -> Result<Self, ScenarioError> {
        parse(yaml, Path::new("scenario"))
    }
}

fn parse(yaml: &str, path: &Path) -> Result<Scenario, ScenarioError> {
    let at = |line, message| ScenarioError { file: path.into(), line: Some(line), message };
    #[derive(Deserialize)]
    struct Versioned {
        version: Spanned<u32>,
    }
    // A later format may have fields that would otherwise be reported as mistakes.
    let file = serde_saphyr::from_str_with_options::<File>(yaml, as_kubectl_reads());
    let version = file
        .as_ref()
        .map(|file| file.version.clone())
        .or_else(|_| serde_saphyr::from_str(yaml).map(|it: Versioned| it.version));
    if let Some(version) = version.ok().filter(|version| version.value != FORMAT) {
        return Err(at(
            version.referenced.line(),
            format!("this ebb-sim reads version {FORMAT}, not {}", version.value),
        ));
    }
    let file = file.map_err(|error| yaml_error(path, &error))?;

    for namespace in file.ebb.namespaces.iter().chain(&file.ebb.function_namespace) {
        let message = format!("`{namespace}` under `ebb` is not a namespace's name");
        Ref::parse(&format!("{namespace}/x")).map_err(|_| ScenarioError {
            file: path.into(),
            line: None,
            message,
        })?;
    }
    let has_services = file.ebb.services;
    let mut scenario = Scenario::new(file.seed, file.duration.0, file.ebb, file.world);
    let mut names = BTreeSet::new();
    let mut add = |path: &Path, manifest: Spanned<Manifest>| {
        let taken = !names.insert((manifest.value.kind, manifest.value.name()));
        let twice =
            || format!("{} {} is given twice", manifest.value.kind, Ref(manifest.value.name()));
        let checked = if taken { Err(twice()) } else { check_manifest(&manifest.value) };
        checked.map_err(|message| ScenarioError {
            file: path.into(),
            line: Some(manifest.referenced.line()),
            message,
        })?;
        scenario.manifests.push(manifest.value);
        Ok(())
    };
    for name in file.files {
        let other = path.with_file_name("").join(&name.value);
        let yaml = load(&other).map_err(|message| {
            at(name.referenced.line(), format!("{}: {message}", other.display()))
        })?;
        manifests_in(&yaml, &other, has_services)?
            .into_iter()
            .try_for_each(|manifest| add(&other, manifest))?;
    }
    file.manifests.into_iter().try_for_each(|manifest| add(path, manifest))?;
    let lines: Vec<_> = file.steps.iter().map(|step| step.referenced.line()).collect();
    scenario.steps = file.steps.into_iter().map(|step| step.value).collect();
    scenario.check_steps().map_err(|(index, message)| at(lines[index], message))?;
    for Spanned { value, referenced, .. } in file.expect {
        scenario.check_expectation(&value).map_err(|message| at(referenced.line(), message))?;
        scenario.expect.push(value);
    }
    Ok(scenario)
}

/// Octal is as in `defaultMode: 0644`. The budget has room for a file of the largest size.
fn as_kubectl_reads() -> serde_saphyr::Options {
    let budget = serde_saphyr::budget! { max_nodes: 4_000_000, max_events: 8_000_000, max_documents: 200_000 };
    serde_saphyr::options! { legacy_octal_numbers: true, budget: budget }
}

/// The objects of any kinds in a file of manifests.
pub(crate) fn read_objects(path: &Path) -> Result<Vec<Value>, ScenarioError> {
    let yaml =
        load(path).map_err(|message| ScenarioError { file: path.into(), line: None, message })?;
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&yaml, as_kubectl_reads())
        .map_err(|error| yaml_error(path, &error))?;
    Ok(documents.iter().flat_map(items_of).cloned().collect())
}

fn items_of(document: &Value) -> &[Value] {
    document["items"].as_array().map_or(std::slice::from_ref(document), Vec::as_slice)
}

/// A file may be what `kubectl get -o yaml` prints, and hold kinds that do not bear on ebb.
fn manifests_in(
    yaml: &str,
    path: &Path,
    has_services: bool,
) -> Result<Vec<Spanned<Manifest>>, ScenarioError> {
    let bears_on_ebb = |kind| match kind {
        Kind::EndpointSlice => false,
        Kind::StatefulSet
        | Kind::CronJob
        | Kind::Namespace
        | Kind::NetworkPolicy
        | Kind::Ingress => has_services,
        _ => true,
    };
    let documents: Vec<Spanned<Value>> =
        serde_saphyr::from_multiple_with_options(yaml, as_kubectl_reads())
            .map_err(|error| yaml_error(path, &error))?;
    let mut manifests = Vec::new();
    for Spanned { value, referenced, defined } in documents {
        let error =
            |message| ScenarioError { file: path.into(), line: Some(referenced.line()), message };
        for item in items_of(&value).iter().filter(|item| {
            !item["kind"].is_string() || Kind::deserialize(&item["kind"]).is_ok_and(bears_on_ebb)
        }) {
            manifests.push(Spanned::new(
                Manifest::deserialize(item).map_err(|cause| error(cause.to_string()))?,
                referenced,
                defined,
            ));
        }
    }
    Ok(manifests)
}

fn load(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > FILE_BYTES_MAX {
        return Err(format!("the file is over {} MiB", FILE_BYTES_MAX >> 20));
    }
    // Windows PowerShell's `>` writes UTF-16.
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    text.ok_or("the file is not Unicode text; save it as UTF-8".into())
}

/// The parser's excerpt of the file is left out, as it could show a Secret's data.
fn yaml_error(file: &Path, error: &serde_saphyr::Error) -> ScenarioError {
    let error = error.without_snippet();
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let message = match message {
        "expected mapping start" => "expected `key: value` pairs".to_owned(),
        "unexpected end of file" => "the file is empty, or ends too soon".to_owned(),
        "invalid u8" => format!("expected a whole number from 0 to {}", u8::MAX),
        "invalid u16" => format!("expected a whole number from 0 to {}", u16::MAX),
        "invalid u32" | "invalid u64" => "expected a whole number, 0 or more".to_owned(),
        "invalid i32" => "expected a whole number".to_owned(),
        other => other.replace("a nonzero u8", "1 to 255").replace("a nonzero u32", "1 or more"),
    };
    ScenarioError {
        file: file.into(),
        line: error.location().map(|location| location.line()),
        message,
    }
}

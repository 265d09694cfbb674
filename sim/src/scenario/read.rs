use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use ebb_core::api::Kind;
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

use super::{
    Action, EbbSettings, FORMAT, Manifest, Ref, Scenario, Span, Step, Target, WorldSettings,
};

const FILE_BYTES_MAX: u64 = 16 << 20;
const REPEATS_MAX: u128 = 1_000_000_000;
const LISTED_WITHIN: Duration = Duration::from_secs(240);
const REPEAT_SHORTEST: Duration = Duration::from_millis(1);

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
    let mut scenario = Scenario::new(file.seed, file.duration.0, file.ebb, file.world);
    let mut add = |path: &Path, manifest: Spanned<Manifest>| {
        let taken = scenario.manifests.iter().any(|other| {
            (other.kind, other.name()) == (manifest.value.kind, manifest.value.name())
        });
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
        manifests_in(&yaml, &other)?.into_iter().try_for_each(|manifest| add(&other, manifest))?;
    }
    file.manifests.into_iter().try_for_each(|manifest| add(path, manifest))?;
    let lines: Vec<_> = file.steps.iter().map(|step| step.referenced.line()).collect();
    scenario.steps = file.steps.into_iter().map(|step| step.value).collect();
    scenario.check_steps().map_err(|(index, message)| at(lines[index], message))?;
    Ok(scenario)
}

impl Scenario {
    /// An error has the index of the step.
    pub(crate) fn check_steps(&self) -> Result<(), (usize, String)> {
        let applied = self.steps.iter().filter_map(|step| match &step.action {
            Action::Apply(manifest) => Some(manifest),
            _ => None,
        });
        let known: BTreeSet<_> = self
            .manifests
            .iter()
            .chain(applied)
            .map(|manifest| (manifest.kind, Ref(manifest.name())))
            .collect();
        let mut repeats = 0;
        for (index, step) in self.steps.iter().enumerate() {
            check_timing(step, self.duration)
                .and_then(|()| check_action(&step.action, &known))
                .map_err(|message| (index, message))?;
            if let Some(setting) = step.action.lacks(&self.ebb) {
                return Err((index, format!("this step needs `ebb: {{{setting}}}`")));
            }
            if self.ebb.replicas.is_some()
                && matches!(
                    step.action,
                    Action::Rival(_) | Action::Job(_) | Action::Event(_) | Action::Instance(_)
                )
            {
                return Err((index, "this step is not modelled with `replicas`".into()));
            }
            let span = step.until.unwrap_or(self.duration).min(self.duration).0 - step.at.0;
            repeats += step.every.map_or(1, |every| span.as_nanos() / every.0.as_nanos());
            if repeats > REPEATS_MAX {
                return Err((
                    index,
                    format!("the steps up to here happen more than {REPEATS_MAX} times"),
                ));
            }
        }
        Ok(())
    }
}

fn check_timing(step: &Step, duration: Span) -> Result<(), String> {
    match (step.every, step.until) {
        _ if step.at > duration => {
            Err(format!("`at` is {}, after the scenario's duration of {duration}", step.at))
        }
        (None, _) if step.random || step.until.is_some() => {
            Err("`random` and `until` need `every`".into())
        }
        (Some(every), _) if every.0 < REPEAT_SHORTEST => Err("`every` must be 1ms or more".into()),
        (_, Some(until)) if until < step.at => Err(format!("`until` is {until}, before `at`")),
        _ => Ok(()),
    }
}

fn check_action(action: &Action, known: &BTreeSet<(Kind, Ref)>) -> Result<(), String> {
    let defined = |kind, name: &Ref| match known.contains(&(kind, name.clone())) {
        true => Ok(()),
        false => Err(format!("no manifest defines the {kind} `{name}`")),
    };
    action.function().map_or(Ok(()), |function| defined(Kind::Function, function))?;
    match action {
        Action::Apply(manifest) => check_manifest(manifest),
        Action::Patch { merge, .. }
            if merge.as_object().is_some_and(|merge| {
                merge.keys().any(|key| key != "spec" && key != "metadata")
            }) =>
        {
            Err("`merge` begins with `spec` or `metadata`".into())
        }
        Action::Patch { merge, .. }
            if ["/metadata/name", "/metadata/namespace"]
                .iter()
                .any(|path| merge.pointer(path).is_some()) =>
        {
            Err("a name or a namespace cannot be changed".into())
        }
        Action::Hold(holding)
            if holding.term.is_some_and(|term| term.0.is_zero() || term.0.subsec_nanos() > 0) =>
        {
            Err("`term` is whole seconds, 1s or more".into())
        }
        Action::Api(trouble)
            if trouble.namespace.as_ref().is_some_and(|namespace| {
                !known.iter().any(|(_, name)| name.0.namespace == *namespace)
            }) =>
        {
            Err("no manifest is in that namespace".into())
        }
        Action::Patch { merge, .. } if !merge.is_object() => {
            Err("`merge` must be a mapping".into())
        }
        Action::Patch { kind, name, .. } | Action::Delete(Target { kind, name, .. }) => {
            match action.function() {
                None if *kind == Kind::Pat => Ok(()),
                None => defined(*kind, name),
                Some(_) => check_kind(*kind),
            }
        }
        Action::Api(trouble) if trouble.percent.is_some_and(|percent| percent > 100) => {
            Err("`percent` is above 100".into())
        }
        Action::Etcd(trouble) if trouble.percent.is_some_and(|percent| percent > 100) => {
            Err("`percent` is above 100".into())
        }
        Action::Instance(instance) if instance.listed_after.0 > LISTED_WITHIN => {
            Err("`listedAfter` is at most 4m, since ebb reserves pods for 5m".into())
        }
        Action::Follower(action) => match **action {
            Action::Crash(_)
            | Action::Restart(_)
            | Action::Pause(_)
            | Action::ClockJump(_)
            | Action::Partition(_)
            | Action::Call(_)
            | Action::Gateway(_) => check_action(action, known),
            _ => {
                Err("`follower` takes crash, restart, pause, clockJump, partition, call or gateway"
                    .into())
            }
        },
        Action::Api(trouble) => check_permission(&trouble.only),
        _ => Ok(()),
    }
}

fn check_permission(only: &str) -> Result<(), String> {
    const VERBS: &str = "get list watch create patch delete";
    const RESOURCES: &str = "functions functions/status services deployments deployments/scale \
        horizontalpodautoscalers pods secrets configmaps events pats leases";
    let is = |known: &str, word: &str| known.split(' ').any(|known| known == word);
    let fits = match only.split_whitespace().collect::<Vec<_>>()[..] {
        [] => true,
        [word] => is(VERBS, word) || is(RESOURCES, word),
        [verb, resource] => is(VERBS, verb) && is(RESOURCES, resource),
        _ => false,
    };
    if fits {
        Ok(())
    } else {
        Err(format!("`only` is a verb ({VERBS}), a resource ({RESOURCES}), or one of each"))
    }
}

/// As in `defaultMode: 0644`.
fn as_kubectl_reads() -> serde_saphyr::Options {
    serde_saphyr::options! { legacy_octal_numbers: true }
}

/// A file may be what `kubectl get -o yaml` prints, and hold kinds that do not bear on ebb.
fn manifests_in(yaml: &str, path: &Path) -> Result<Vec<Spanned<Manifest>>, ScenarioError> {
    let documents: Vec<Spanned<Value>> =
        serde_saphyr::from_multiple_with_options(yaml, as_kubectl_reads())
            .map_err(|error| yaml_error(path, &error))?;
    let mut manifests = Vec::new();
    for Spanned { value, referenced, defined } in documents {
        let error =
            |message| ScenarioError { file: path.into(), line: Some(referenced.line()), message };
        let items = value["items"].as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        for item in items
            .iter()
            .filter(|item| !item["kind"].is_string() || Kind::deserialize(&item["kind"]).is_ok())
        {
            manifests.push(Spanned::new(
                Manifest::deserialize(item).map_err(|cause| error(cause.to_string()))?,
                referenced,
                defined,
            ));
        }
    }
    Ok(manifests)
}

fn check_manifest(manifest: &Manifest) -> Result<(), String> {
    Ref::parse(&manifest.name().to_string())?;
    check_kind(manifest.kind)?;
    let needs_spec = !matches!(manifest.kind, Kind::Secret | Kind::ConfigMap);
    if needs_spec && !manifest.spec.is_object() {
        Err(format!("a {} needs a `spec`", manifest.kind))
    } else {
        Ok(())
    }
}

fn check_kind(kind: Kind) -> Result<(), String> {
    if matches!(kind, Kind::Pod | Kind::Event | Kind::Lease) {
        Err(format!("only the model writes a {kind}"))
    } else {
        Ok(())
    }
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

//! What a Function's `secrets`, `configmaps`, `env` and `envFrom` put into its pod.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{
    ConfigMapEnvSource, ConfigMapVolumeSource, EnvFromSource, EnvVar, SecretEnvSource,
    SecretVolumeSource, Volume, VolumeMount,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::fields::{decode, list, without_nulls};
use super::mistakes::Mistakes;
use crate::Config;
use crate::api::{Kind, Name, ObjectName, is_dns_subdomain};

/// The variable whose value rolls the pods when a Secret or ConfigMap changes. It also tells the
/// function's container from one that a webhook added.
pub(crate) const FUNCTION_CONTAINER_MARK: &str = "RESOURCE_VERSION_COUNT";
const REFERENCES_MAX: usize = 256;
const FILE_MODE: i32 = 0o750;

/// A Secret or ConfigMap in the Function's namespace, a change to which rolls the pods.
#[derive(Debug, PartialEq)]
pub(in crate::sources::fission) struct Reference {
    pub(in crate::sources::fission) kind: Kind,
    pub(in crate::sources::fission) name: Name,
    pub(in crate::sources::fission) optional: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a name and a namespace")]
struct Listed {
    namespace: String,
    name: String,
    mount_path: String,
}

#[derive(Default)]
pub(super) struct Environment {
    /// Those of `configmaps` and `secrets` come first, in that order.
    pub(super) references: Vec<Reference>,
    listed: usize,
    variables: Vec<Value>,
    sources: Vec<Value>,
    /// The Secrets and ConfigMaps that are mounted as files, each with its mount path.
    files: Vec<(Kind, Name, String)>,
}

impl Environment {
    pub(super) fn read(
        function: &ObjectName,
        spec: &Value,
        config: &Config,
        mistakes: &mut Mistakes,
    ) -> Self {
        let mut environment = Self::default();
        let home = &function.namespace;
        mistakes.check(environment.read_listed(Kind::ConfigMap, "/configs", spec, home));
        mistakes.check(environment.read_listed(Kind::Secret, "/secrets", spec, home));
        environment.listed = environment.references.len();
        mistakes.check(environment.read_variables(&without_nulls(&spec["env"])));
        mistakes.check(environment.read_sources(&without_nulls(&spec["envFrom"])));
        let here = config.workload_namespace(home);
        if let Some(Reference { kind, name, .. }) = environment.references.first()
            && here != home
        {
            mistakes.add(format!(
                "pods in {here} cannot use {kind} {name} of {home}; create the Function in another namespace"
            ));
        }
        environment
    }

    /// The order of everything is that of Fission's executor, so that its pods need no restart.
    pub(super) fn add_to(&self, pod: &mut Value) {
        let container = &mut pod["containers"][0];
        let is_overridden = |own: &Value| self.variables.iter().any(|it| it["name"] == own["name"]);
        let own = list(&container["env"]).iter().filter(|own| !is_overridden(own));
        let mut variables: Vec<_> = own.chain(&self.variables).cloned().collect();
        let is_classic = self.variables.is_empty() && self.sources.is_empty();
        variables.insert(
            if is_classic { 0 } else { variables.len() },
            json!(EnvVar { name: FUNCTION_CONTAINER_MARK.into(), ..EnvVar::default() }),
        );
        container["env"] = variables.into();

        let whole = self.references[..self.listed].iter().map(all_keys_as_variables);
        surround(container, "envFrom", whole, &self.sources);

        let of_kind = |kind| self.files.iter().filter(move |(of, ..)| *of == kind);
        let files = of_kind(Kind::Secret).chain(of_kind(Kind::ConfigMap)).enumerate();
        let (volumes, mounts): (Vec<_>, Vec<_>) =
            files.map(|(index, file)| volume(index, file)).unzip();
        surround(container, "volumeMounts", mounts, &[]);
        surround(pod, "volumes", volumes, &[]);
    }

    fn read_listed(
        &mut self,
        kind: Kind,
        root: &str,
        spec: &Value,
        home: &str,
    ) -> Result<(), String> {
        let key = kind.plural();
        let listed: Option<Vec<Listed>> = decode(key, &without_nulls(&spec[key]))?;
        for (index, Listed { namespace, name, mount_path }) in
            listed.into_iter().flatten().enumerate()
        {
            self.refer(kind, &name, false, &format!("{key}[{index}].name"))?;
            if !namespace.is_empty() && namespace != home {
                return Err(format!("{kind} {name} must be in the Function's namespace, {home}"));
            } else if mount_path.is_empty() {
                continue;
            }
            let path = below(root, &mount_path)
                .ok_or(format!("{key}[{index}].mountPath must be a relative path below {root}"))?;
            if self.files.iter().any(|(.., taken)| *taken == path) {
                return Err(format!("{key}[{index}].mountPath is that of an earlier one"));
            }
            self.files.push((kind, name.into(), path));
        }
        Ok(())
    }

    fn read_variables(&mut self, env: &Value) -> Result<(), String> {
        let typed = decode::<Option<Vec<EnvVar>>>("env", env)?.unwrap_or_default();
        check_variables(&typed)?;
        self.variables = list(env).to_vec();
        list(env).iter().enumerate().try_for_each(|(index, variable)| {
            self.follow(
                &variable["valueFrom"],
                ["secretKeyRef", "configMapKeyRef"],
                &format!("env[{index}].valueFrom"),
            )
        })
    }

    fn read_sources(&mut self, sources: &Value) -> Result<(), String> {
        decode::<Option<Vec<EnvFromSource>>>("envFrom", sources)?;
        self.sources = list(sources).to_vec();
        if self.listed > 0 && !self.sources.is_empty() {
            return Err("envFrom cannot be used together with secrets or configmaps".into());
        }
        list(sources).iter().enumerate().try_for_each(|(index, source)| {
            self.follow(source, ["secretRef", "configMapRef"], &format!("envFrom[{index}]"))
        })
    }

    /// Adds the objects that `source` names under these keys, each once.
    fn follow(&mut self, source: &Value, keys: [&str; 2], place: &str) -> Result<(), String> {
        for (kind, key) in [Kind::Secret, Kind::ConfigMap].into_iter().zip(keys) {
            let Some(selector) = source.get(key) else { continue };
            let name = selector["name"].as_str().unwrap_or_default();
            let optional = selector["optional"] == true;
            match self.references.iter_mut().find(|it| it.kind == kind && *it.name == *name) {
                Some(known) => known.optional &= optional,
                None => self.refer(kind, name, optional, &format!("{place}.{key}.name"))?,
            }
        }
        Ok(())
    }

    fn refer(&mut self, kind: Kind, name: &str, optional: bool, place: &str) -> Result<(), String> {
        if !is_dns_subdomain(name) {
            return Err(format!("{place} is not a valid name"));
        } else if self.references.len() == REFERENCES_MAX {
            return Err(format!("it names more than {REFERENCES_MAX} Secrets and ConfigMaps"));
        }
        self.references.push(Reference { kind, name: name.into(), optional });
        Ok(())
    }
}

pub(super) fn check_variables(variables: &[EnvVar]) -> Result<(), String> {
    let mut names = BTreeSet::new();
    for EnvVar { name, .. } in variables {
        if name == FUNCTION_CONTAINER_MARK {
            return Err(format!("the variable {FUNCTION_CONTAINER_MARK} is reserved"));
        } else if !names.insert(name) {
            return Err(format!("the variable {name} is set twice"));
        }
    }
    Ok(())
}

/// Adds to both ends of a list, and makes no empty one.
fn surround(
    object: &mut Value,
    key: &str,
    before: impl IntoIterator<Item = Value>,
    after: &[Value],
) {
    let all: Vec<_> = before
        .into_iter()
        .chain(list(object.get(key).unwrap_or(&Value::Null)).iter().chain(after).cloned())
        .collect();
    if !all.is_empty() {
        object[key] = all.into();
    }
}

fn below(root: &str, relative: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in relative.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match part {
            ".." => _ = parts.pop()?,
            part => parts.push(part),
        }
    }
    let sound = !parts.is_empty() && !relative.starts_with('/') && !relative.contains('\\');
    sound.then(|| format!("{root}/{}", parts.join("/")))
}

fn all_keys_as_variables(reference: &Reference) -> Value {
    let name = reference.name.to_string();
    let mut source = EnvFromSource::default();
    match reference.kind {
        Kind::Secret => source.secret_ref = Some(SecretEnvSource { name, optional: None }),
        _ => source.config_map_ref = Some(ConfigMapEnvSource { name, optional: None }),
    }
    json!(source)
}

/// Returns a volume and its mount.
fn volume(index: usize, (kind, object, path): &(Kind, Name, String)) -> (Value, Value) {
    let suffix = format!("-{index}");
    // An object's name may have dots, and a volume's may not.
    let mut stem = format!("fission-{kind}-{object}").to_lowercase().replace('.', "-");
    stem.truncate(63 - suffix.len());
    let name = format!("{}{suffix}", stem.strip_suffix('-').unwrap_or(&stem));
    let mut volume = Volume { name: name.clone(), ..Volume::default() };
    let default_mode = Some(FILE_MODE);
    if *kind == Kind::Secret {
        let secret_name = Some(object.to_string());
        volume.secret =
            Some(SecretVolumeSource { secret_name, default_mode, ..Default::default() });
    } else {
        let name = object.to_string();
        volume.config_map =
            Some(ConfigMapVolumeSource { name, default_mode, ..Default::default() });
    }
    let mount = VolumeMount {
        name,
        mount_path: path.clone(),
        read_only: Some(true),
        ..VolumeMount::default()
    };
    (json!(volume), json!(mount))
}

//! What openYuanrong stores of one instance.

use serde_json::json;

use crate::api::ObjectName;
use crate::etcd::{Bytes, Entry};
use crate::yuanrong::go_json::{Fields, field, object};

pub(super) const FOLDER: &str = "/sn/instance";
/// The frontend takes a manager once it runs, and goes on calling it while it exits, is evicted or is unhealthy.
const STARTING: [i64; 3] = [0, 1, 2];
/// The manager numbers "exited" -1, and the function system 8.
const DEAD: [i64; 6] = [-1, 4, 6, 7, 8, 10];
const NETWORK_OPTION: &str = "DELEGATE_NETWORK_CONFIG";

/// What an instance means to ebb.
#[derive(Debug, PartialEq)]
pub(super) enum Role {
    /// It is openYuanrong's own function manager, and the frontend may be calling it.
    Manager,
    /// Its traffic goes through these Pat pods.
    User(Vec<ObjectName>),
    Nothing,
}

struct Record {
    status: i64,
    /// Absent if the option is missing or ill-formed.
    pods: Option<Vec<ObjectName>>,
}

impl Role {
    /// `key` begins with [`FOLDER`]. `None` if the value does not say.
    pub(super) fn of(key: &[u8], value: &[u8]) -> Option<Self> {
        let pieces: Vec<_> = str::from_utf8(key).ok()?.split('/').collect();
        let [_, _, _, _, _, "tenant", _, "function", function, _, _, _, _, _] = pieces[..] else {
            return Some(Self::Nothing);
        };
        let Record { status, pods } = Record::read(value)?;
        let executes = ["0-system-faasExecutor", "0-system-serveExecutor"]
            .iter()
            .any(|executor| function.starts_with(executor));
        if executes && !DEAD.contains(&status) {
            pods.map(Self::User)
        } else if function.contains("faasmanager")
            && !STARTING.contains(&status)
            && !DEAD.contains(&status)
        {
            Some(Self::Manager)
        } else {
            Some(Self::Nothing)
        }
    }
}

impl Record {
    fn read(value: &[u8]) -> Option<Self> {
        let fields = object(value).ok()?;
        let status = field(&field(&fields, "instanceStatus").ok()?, "code").ok()?;
        Some(Self { status, pods: pods(&fields) })
    }
}

fn pods(instance: &Fields) -> Option<Vec<ObjectName>> {
    let options: Fields = field(instance, "createOptions").ok()?;
    let network = object(options.get(NETWORK_OPTION)?.as_str()?.as_bytes()).ok()?;
    let name = |pod: &Fields| {
        let [namespace, name] = ["namespace", "name"].map(|key| field::<String>(pod, key).ok());
        Some(ObjectName::new(namespace?, name?))
    };
    field::<Vec<Fields>>(&network, "patInstances").ok()?.iter().map(name).collect()
}

/// Cuts an instance's value down to what ebb reads, since the rest can hold secrets.
pub(crate) fn strip_secrets(entry: &mut Entry) {
    if !String::from_utf8_lossy(&entry.key.0).contains(&format!("{FOLDER}/")) {
        return;
    }
    entry.value = Record::read(&entry.value.0).map_or_else(Bytes::default, |record| {
        let network = record.pods.map(|pods| json!({"patInstances": pods}).to_string());
        let status = json!({"code": record.status});
        json!({"instanceStatus": status, "createOptions": {NETWORK_OPTION: network}})
            .to_string()
            .into()
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(function: &str, status: i64, network: &str) -> Entry {
        let key =
            format!("{FOLDER}/business/yrk/tenant/t/function/{function}/version/v/defaultaz/r/i");
        let options = json!({NETWORK_OPTION: network, "DELEGATE_ENCRYPT": "MARKER"});
        let value =
            json!({"InstanceStatus": {"code": status, "msg": "MARKER"}, "createOptions": options});
        Entry::new(key.into(), value.to_string().into(), 1)
    }

    #[test]
    fn an_instance_has_the_same_role_once_its_secrets_are_cut() {
        let network = r#"{"token":"MARKER","patInstances":[{"namespace":"a","name":"p"}]}"#;
        let user = || Some(Role::User(vec![ObjectName::new("a", "p")]));
        for (function, status, network, role) in [
            ("0-system-faasExecutorGo1.x", 3, network, user()),
            ("0-system-serveExecutor", 0, network, user()),
            ("0-system-faasExecutor", 8, network, Some(Role::Nothing)),
            ("0-system-faasExecutor", 10, "", Some(Role::Nothing)),
            ("0-system-faasExecutor", 3, "{", None),
            ("0-system-faasmanager", 3, "", Some(Role::Manager)),
            ("0-system-faasmanager", 5, "", Some(Role::Manager)),
            ("0-system-faasmanager", 9, "", Some(Role::Manager)),
            ("0-system-faasmanager", 11, "", Some(Role::Manager)),
            ("0-system-faasmanager", 6, "", Some(Role::Nothing)),
            ("0-system-faasmanager", 2, "", Some(Role::Nothing)),
            ("0-system-faasExecutor/extra", 3, network, Some(Role::Nothing)),
        ] {
            let mut entry = entry(function, status, network);
            assert_eq!(Role::of(&entry.key.0, &entry.value.0), role, "{function} {status}");
            strip_secrets(&mut entry);
            assert_eq!(Role::of(&entry.key.0, &entry.value.0), role, "{function} {status}");
            assert!(!String::from_utf8_lossy(&entry.value.0).contains("MARKER"));
        }
    }
}

//! What a caller asks for, and the Pat that it stands for.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::api::{Kind, ObjectName, is_dns_label, is_dns_subdomain};
use crate::yuanrong::go_json::{field, object};

/// The pods that a new or revived Pat asks for.
pub(super) const PODS_WANTED: u64 = 2;
const REQUEST_BYTES_MAX: usize = 16 << 10;

/// The part of a Pat's spec that says where its traffic goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Network {
    delegate_role: String,
    vpc: Vpc,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Vpc {
    domain_id: String,
    project_id: String,
    vpc_id: String,
    subnet_id: String,
    tenant_cidr: String,
    host_vm_cidr: String,
    gateway: String,
    #[serde(deserialize_with = "super::observed::or_default")]
    security_groups: Vec<String>,
}

/// The Pat's name, as openYuanrong derives it, and its network.
pub(super) fn read(request: &str) -> Result<(ObjectName, Network), String> {
    if request.len() > REQUEST_BYTES_MAX {
        return Err(format!("it is over {REQUEST_BYTES_MAX} bytes"));
    }
    let fields = object(request.as_bytes())?;
    let text = |key| field::<String>(&fields, key);
    let mut vpc = Vpc {
        domain_id: text("domainID")?,
        project_id: text("projectID")?,
        vpc_id: text("vpcID")?,
        subnet_id: text("subnetID")?,
        tenant_cidr: text("tenantCidr")?,
        host_vm_cidr: text("hostVMCidr")?,
        gateway: text("gateway")?,
        security_groups: field(&fields, "securityGroups")?,
    };
    vpc.security_groups.sort();
    let digits = hex::encode(&Sha256::digest(vpc.security_groups.concat())[..4]);
    let name = ObjectName::new(text("namespace")?, format!("pat-{}-{digits}", vpc.subnet_id));
    if !is_dns_label(&name.namespace) {
        Err("namespace must be 1 to 63 lower-case letters, digits and hyphens".into())
    } else if !is_dns_subdomain(&name.name) {
        Err("subnetID must be at most 240 lower-case letters, digits, hyphens and inner dots"
            .into())
    } else {
        Ok((name, Network { delegate_role: text("xrole")?, vpc }))
    }
}

impl Network {
    pub(super) fn manifest(&self, name: &ObjectName) -> Value {
        let mut spec = json!(self);
        spec["keep_alive_timeout"] = 60.into();
        spec["require_count"] = PODS_WANTED.into();
        spec["environment_id"] = json!(name.namespace);
        spec["vpc"]["ipv6_enable"] = false.into();
        json!({
            "apiVersion": Kind::Pat.api_version(),
            "kind": Kind::Pat,
            "metadata": name,
            "spec": spec,
            "status": {"pat_pods": null},
        })
    }

    /// The first field of the spec in which the two differ. The name does not cover them all.
    pub(super) fn difference(&self, other: &Self) -> Option<String> {
        if self == other {
            return None;
        }
        let ours = json!(self.vpc);
        let theirs = json!(other.vpc);
        let key = ours.as_object()?.keys().find(|key| ours[key] != theirs[key]);
        Some(key.map_or("spec.delegate_role".into(), |key| format!("spec.vpc.{key}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pat_gets_the_name_that_openyuanrong_gives_it() {
        for (subnet, groups, name) in [
            ("", json!(null), "pat--e3b0c442"),
            ("subnet-1", json!(["sg-a"]), "pat-subnet-1-b2f3647d"),
            ("subnet-1", json!(["sg-b", "sg-a"]), "pat-subnet-1-7aac48c1"),
            ("subnet-1", json!(["sg-a", "SG-Z", "sg-10", "sg-2"]), "pat-subnet-1-bf4d24ff"),
            ("s", json!(["a", "bc"]), "pat-s-ba7816bf"),
        ] {
            let request =
                json!({"namespace": "n", "subnetid": subnet, "securityGroups": groups, "id": 1});
            assert_eq!(&*read(&request.to_string()).unwrap().0.name, name);
        }
    }

    #[test]
    fn group_lists_that_share_a_name_are_told_apart() {
        let [(first_name, first), (second_name, second)] =
            [["ab", "c"], ["a", "bc"]].map(|groups| {
                read(&json!({"namespace": "n", "securityGroups": groups}).to_string()).unwrap()
            });
        assert_eq!(first_name, second_name);
        assert_eq!(first.difference(&second).as_deref(), Some("spec.vpc.security_groups"));
    }

    #[test]
    fn a_bad_request_names_its_fault() {
        for (request, fault) in [
            ("", "not a JSON object"),
            ("{}", "namespace must be"),
            (r#"{"namespace":"n","subnetID":"../x"}"#, "subnetID must be"),
            (r#"{"namespace":"n","securityGroups":"sg"}"#, "securityGroups has the wrong type"),
            (&" ".repeat(REQUEST_BYTES_MAX + 1), "over 16384 bytes"),
        ] {
            assert!(read(request).unwrap_err().contains(fault), "{fault}");
        }
    }
}

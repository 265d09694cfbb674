//! Reads EndpointSlices, and builds ebb's own. Those also record which of ebb's ports a Service has.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions, EndpointPort};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{FIELD_MANAGER, Kind, Name, Object, ObjectName, Version};
use crate::kube::precondition;
use crate::{ServicePorts, Time};

const SERVICE_NAME: &str = "kubernetes.io/service-name";
/// Kubernetes' own controller leaves a slice alone if this label names another.
const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Family {
    IPv4,
    IPv6,
}

pub(crate) enum Slice {
    Own(OwnSlice),
    Pods(PodSlice),
}

/// A slice that leads to ebb. It has all ports, because Cilium has lost ports that were spread over several.
pub(crate) struct OwnSlice {
    pub(crate) family: Family,
    pub(crate) uid: Name,
    pub(crate) version: Version,
    pub(crate) ports: ServicePorts,
    /// The replicas of ebb that it lists as ready.
    pub(crate) addresses: BTreeSet<IpAddr>,
    /// When it was first seen as it is now.
    pub(crate) seen: Time,
}

/// Any other slice. Its endpoints get connections that ebb does not see.
pub(crate) struct PodSlice {
    pub(crate) version: Version,
    pub(crate) is_empty: bool,
    pub(crate) has_ready_endpoint: bool,
}

/// The lists of a slice. The API server writes an empty one as null.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Lists {
    endpoints: Option<Vec<Endpoint>>,
    ports: Option<Vec<EndpointPort>>,
}

impl Family {
    pub(crate) fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::IPv4 } else { Self::IPv6 }
    }

    /// It begins with the Service's name, because ingress-nginx looks for no other slice.
    pub(crate) fn slice_name(self, service: &str) -> Name {
        format!("{service}-ebb-{self:?}").to_lowercase().into()
    }
}

impl Slice {
    /// Returns the name of the slice's Service too.
    pub(crate) fn read(object: &Object, now: Time) -> Option<(ObjectName, Self)> {
        let metadata = &object.metadata;
        let service = metadata.labels.get(SERVICE_NAME)?.as_str();
        let Lists { endpoints, ports } = Lists::deserialize(&*object.spec).unwrap_or_default();
        let endpoints = endpoints.unwrap_or_default();
        let mut ready = endpoints
            .iter()
            .filter(|it| it.conditions.as_ref().and_then(|it| it.ready) != Some(false));
        let is_ebbs =
            metadata.labels.get(MANAGED_BY).is_some_and(|manager| manager == FIELD_MANAGER);
        let family = [Family::IPv4, Family::IPv6]
            .into_iter()
            .find(|it| is_ebbs && it.slice_name(service) == metadata.name);
        let version = metadata.resource_version;
        let slice = match family {
            None => Self::Pods(PodSlice {
                version,
                is_empty: endpoints.is_empty(),
                has_ready_endpoint: ready.next().is_some(),
            }),
            Some(family) => {
                let port = |it: EndpointPort| {
                    Some((it.name.unwrap_or_default().into(), it.port?.try_into().ok()?))
                };
                Self::Own(OwnSlice {
                    family,
                    uid: metadata.uid.clone(),
                    version,
                    ports: ports.into_iter().flatten().filter_map(port).collect(),
                    addresses: ready.filter_map(|it| it.addresses.first()?.parse().ok()).collect(),
                    seen: now,
                })
            }
        };
        Some((ObjectName::new(metadata.namespace.clone(), service), slice))
    }
}

impl OwnSlice {
    /// A new slice has no endpoints. If its creation lands late, when the ports belong to another Service, it leads nowhere.
    pub(crate) fn manifest(
        service: &str,
        service_uid: &str,
        family: Family,
        ports: &ServicePorts,
    ) -> Value {
        let owner = OwnerReference {
            api_version: Kind::Service.api_version().into(),
            kind: Kind::Service.to_string(),
            name: service.into(),
            uid: service_uid.into(),
            ..OwnerReference::default()
        };
        let labels = [(SERVICE_NAME, service), (MANAGED_BY, FIELD_MANAGER)];
        let mut manifest = json!(Lists::new(ports, &BTreeSet::new()));
        manifest["apiVersion"] = Kind::EndpointSlice.api_version().into();
        manifest["kind"] = Kind::EndpointSlice.to_string().into();
        manifest["addressType"] = json!(family);
        manifest["metadata"] = json!(ObjectMeta {
            name: Some(family.slice_name(service).to_string()),
            labels: Some(labels.map(|(key, value)| (key.into(), value.into())).into()),
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        });
        manifest
    }

    pub(crate) fn patch(&self, ports: &ServicePorts, addresses: &BTreeSet<IpAddr>) -> Value {
        let mut patch = json!(Lists::new(ports, addresses));
        patch["metadata"] = json!(precondition(self.version));
        patch
    }
}

impl Lists {
    fn new(ports: &ServicePorts, addresses: &BTreeSet<IpAddr>) -> Self {
        // Some ingress controllers take a missing condition for a false one.
        let conditions =
            EndpointConditions { ready: Some(true), serving: Some(true), terminating: Some(false) };
        let endpoint = |address: &IpAddr| Endpoint {
            addresses: vec![address.to_string()],
            conditions: Some(conditions.clone()),
            ..Endpoint::default()
        };
        let port = |(name, &number): (&Name, &u16)| EndpointPort {
            name: Some(name.to_string()),
            port: Some(number.into()),
            protocol: Some("TCP".into()),
            app_protocol: None,
        };
        Self {
            endpoints: Some(addresses.iter().map(endpoint).collect()),
            ports: Some(ports.iter().map(port).collect()),
        }
    }
}

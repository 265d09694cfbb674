//! Checks that ebb can reach pods, by connecting to one running pod of a function as the gateway would.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ebb_core::Config;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::ResourceExt;
use kube::api::ListParams;

use super::permissions::namespaces;
use super::{FUNCTION_OBJECTS, Finding};
use crate::cli::cluster::{Cluster, wait};

const TIMEOUT: Duration = Duration::from_secs(3);

pub(super) fn check(cluster: &Cluster, config: &Config) -> Result<Finding> {
    let first_in = |(_, namespace): (&str, &str)| {
        running_pods(cluster, namespace)
            .ok()?
            .into_iter()
            .find_map(|pod| Some((address(&pod)?, pod)))
    };
    let Some((address, pod)) = namespaces(config).into_iter().find_map(first_in) else {
        return Ok(Finding::Doubtful(
            "there is no function's pod to try; wake one, and check again".into(),
        ));
    };
    let name = pod.name_any();
    let namespace = pod.namespace().unwrap_or_default();
    let address = if config.gateway_via_service {
        service_address(cluster, &namespace, &pod)?
    } else {
        address
    };
    let has_left = || {
        running_pods(cluster, &namespace)
            .is_ok_and(|pods| pods.iter().all(|it| it.name_any() != name))
    };
    match TcpStream::connect_timeout(&address, TIMEOUT) {
        Ok(_) => Ok(Finding::Sound(format!("pod {name} answers at {address}"))),
        Err(_) if has_left() => {
            Ok(Finding::Doubtful(format!("pod {name} left while it was tried; check again")))
        }
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => Ok(Finding::Doubtful(
            format!("pod {name} refuses connections at {address}; check the function's port"),
        )),
        Err(error) => bail!(
            "cannot reach pod {name} at {address} ({error})\nrun ebb in the cluster, and let it through the NetworkPolicies of {namespace}"
        ),
    }
}

/// Terminating pods are left out. Kubernetes calls them running even after they have lost their network.
fn running_pods(cluster: &Cluster, namespace: &str) -> Result<Vec<Pod>> {
    let selection =
        ListParams::default().labels(FUNCTION_OBJECTS).fields("status.phase=Running").limit(100);
    let mut pods = wait(cluster.api::<Pod>(namespace).list(&selection))?.items;
    pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
    Ok(pods)
}

fn address(pod: &Pod) -> Option<SocketAddr> {
    let port = pod
        .spec
        .as_ref()?
        .containers
        .iter()
        .find_map(|it| it.ports.as_ref()?.first())?
        .container_port;
    Some(SocketAddr::new(
        pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?,
        port.try_into().ok()?,
    ))
}

fn service_address(cluster: &Cluster, namespace: &str, pod: &Pod) -> Result<SocketAddr> {
    let uid = pod.labels().get("functionUid").cloned().unwrap_or_default();
    let services = wait(
        cluster
            .api::<Service>(namespace)
            .list(&ListParams::default().labels(&format!("functionUid={uid}"))),
    )?;
    let host = format!(
        "{}.{namespace}:80",
        services.items.first().map(Service::name_any).unwrap_or_default()
    );
    let found = host.to_socket_addrs().ok().and_then(|mut all| all.next());
    found.with_context(|| format!("cannot look up {host}; run ebb where the cluster's DNS answers"))
}

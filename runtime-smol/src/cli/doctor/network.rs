use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ebb_core::Config;
use serde_json::Value;

use super::Finding;
use super::permissions::places;
use crate::cli::cluster::Cluster;
use crate::cli::output::text;

const TIMEOUT: Duration = Duration::from_secs(3);

/// Tries one running pod of a function, as the gateway would.
pub(super) fn check(cluster: &Cluster, config: &Config) -> Result<Finding> {
    let first_in = |(_, namespace): (&str, &str)| {
        let pods = lasting_pods(cluster, namespace).ok()?;
        pods.into_iter().find_map(|pod| Some((address(&pod)?, pod)))
    };
    let Some((address, pod)) = places(config).into_iter().find_map(first_in) else {
        return Ok(Finding::Doubtful(
            "there is no function's pod to try; wake one, and check again".into(),
        ));
    };
    let (name, namespace) = (text(&pod["metadata"]["name"]), text(&pod["metadata"]["namespace"]));
    let address = if config.gateway_via_service {
        let uid = text(&pod["metadata"]["labels"]["functionUid"]);
        let services = cluster
            .get(&format!(
                "/api/v1/namespaces/{namespace}/services?labelSelector=functionUid%3D{uid}"
            ))?
            .success()?;
        let host = format!("{}.{namespace}:80", text(&services["items"][0]["metadata"]["name"]));
        let found = host.to_socket_addrs().ok().and_then(|mut all| all.next());
        found.with_context(|| {
            format!("cannot look up {host}; run ebb where the cluster's DNS answers")
        })?
    } else {
        address
    };
    let has_left = || {
        lasting_pods(cluster, namespace)
            .is_ok_and(|pods| pods.iter().all(|it| it["metadata"]["name"] != name))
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

/// A pod that is terminating counts as running, even once it has lost its network.
fn lasting_pods(cluster: &Cluster, namespace: &str) -> Result<Vec<Value>> {
    let scope =
        if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    let query =
        "labelSelector=executorType%3Dcontainer&fieldSelector=status.phase%3DRunning&limit=100";
    let page = cluster.get(&format!("/api/v1{scope}/pods?{query}"))?.success()?;
    let mut pods = page["items"].as_array().cloned().unwrap_or_default();
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    Ok(pods)
}

fn address(pod: &Value) -> Option<SocketAddr> {
    let port = pod["spec"]["containers"]
        .as_array()?
        .iter()
        .find_map(|it| it["ports"][0]["containerPort"].as_u64())?;
    Some(SocketAddr::new(text(&pod["status"]["podIP"]).parse().ok()?, port.try_into().ok()?))
}

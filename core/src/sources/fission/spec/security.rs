//! What a podspec may not ask for, since it would be granted with ebb's rights.

use k8s_openapi::api::core::v1::{Container, PodSpec};

use crate::Config;

pub(super) fn check(pod: &PodSpec, config: &Config) -> Result<(), String> {
    let host =
        [("hostNetwork", pod.host_network), ("hostPID", pod.host_pid), ("hostIPC", pod.host_ipc)];
    if let Some((field, _)) = host.iter().find(|(_, value)| *value == Some(true)) {
        return Err(format!("podspec.{field} is not allowed"));
    }
    for account in [&pod.service_account_name, &pod.service_account].into_iter().flatten() {
        if !account.is_empty() && !config.allowed_service_accounts.contains(account) {
            return Err(format!(
                "service account {account} is not allowed; see --allow-service-account"
            ));
        }
    }
    if let Some(volume) = pod.volumes.iter().flatten().find(|volume| volume.host_path.is_some()) {
        return Err(format!("volume {} is a hostPath, which is not allowed", volume.name));
    }
    pod.containers.iter().chain(pod.init_containers.iter().flatten()).try_for_each(check_container)
}

fn check_container(container: &Container) -> Result<(), String> {
    let Some(context) = &container.security_context else { return Ok(()) };
    let mut added =
        context.capabilities.iter().flat_map(|capabilities| capabilities.add.iter().flatten());
    let asked = if context.privileged == Some(true) {
        "privileged".to_owned()
    } else if context.allow_privilege_escalation == Some(true) {
        "allowPrivilegeEscalation".to_owned()
    } else if let Some(capability) = added.find(|capability| *capability != "NET_BIND_SERVICE") {
        format!("the capability {capability}")
    } else {
        return Ok(());
    };
    Err(format!("container {} asks for {asked}, which is not allowed", container.name))
}

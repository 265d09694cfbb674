use super::{HELLO, Rig, target};

/// A wake at 300 s gives it a pod that runs at 302 s, passes its probe at 307 s, and is ready at 332 s.
fn after(seconds: u64, probe: &str) -> Rig {
    let function = HELLO.replace("image: app,", &format!("image: app, readinessProbe: {probe},"));
    let yaml = format!(
        "{{version: 1, duration: 1h, ebb: {{gatewayOnly: true, startAsleep: true}}, manifests: [{function}],
          world: {{images: {{app: {{warmsUpFor: 5s, probedEvery: 30s}}}}}}, steps: [{{at: 300s, call: hello}}]}}"
    );
    Rig::running(seconds, &yaml)
}

#[test]
fn a_request_to_a_pod_that_fails_its_probe_or_whose_probe_ebb_cannot_run_is_reported() {
    for (seconds, probe) in [(304, "{tcpSocket: {port: 80}}"), (310, "{exec: {command: [test]}}")] {
        let mut rig = after(seconds, probe);
        let starting = target(&rig.first_pod());
        rig.gets_a_request().answers(starting).breaks("R1", "is not ready");
    }
}

#[test]
fn a_request_that_waits_for_the_kubelet_is_reported() {
    let mut rig = after(310, "{tcpSocket: {port: 80}}");
    rig.gets_a_request().hangs(2).breaks("R2", "waits for the kubelet");
}

//! Keeps JSON compressed in memory, because ebb holds the specs of thousands of functions and seldom reads them.

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use serde::Serialize;
use serde_json::Value;

/// What most objects have in common. It is never stored, and bears on nothing but size.
const COMMON: &str = concat!(
    r#"{"metadata":{"labels":{"executorType":"container","fission.io/managed-by":"fission","#,
    r#""functionName":"","functionNamespace":"default","functionUid":""},"annotations":{"ebb/applied":"#,
    r#""{\"v\":1,\"shape\":\"\",\"minScale\":0}"},"ownerReferences":[{"apiVersion":"fission.io/v1","#,
    r#""blockOwnerDeletion":true,"controller":true,"kind":"Function","name":"","uid":""}]},"#,
    r#""spec":{"clusterIP":"10.","clusterIPs":["10."],"internalTrafficPolicy":"Cluster","#,
    r#""ipFamilies":["IPv4"],"ipFamilyPolicy":"SingleStack","ports":[{"name":"http-env","port":80,"#,
    r#""protocol":"TCP","targetPort":8080}],"sessionAffinity":"None","type":"ClusterIP"}}"#,
    r#""spec":{"maxReplicas":1,"metrics":[{"containerResource":{"container":"","name":"cpu","#,
    r#""target":{"averageUtilization":80,"type":"Utilization"}},"type":"ContainerResource"}],"#,
    r#""minReplicas":1,"scaleTargetRef":{"apiVersion":"apps/v1","kind":"Deployment","name":"container-"#,
    r#""spec":{"progressDeadlineSeconds":600,"revisionHistoryLimit":0,"selector":{"matchLabels":{}},"#,
    r#""strategy":{"rollingUpdate":{"maxSurge":"20%","maxUnavailable":"20%"},"type":"RollingUpdate"},"#,
    r#""template":{"spec":{"containers":[{"env":[{"name":"RESOURCE_VERSION_COUNT","value":"0"}],"#,
    r#""image":"","imagePullPolicy":"IfNotPresent","lifecycle":{"preStop":{"sleep":{"seconds":60}}},"#,
    r#""name":"","ports":[{"containerPort":8080,"protocol":"TCP"}],"resources":{},"#,
    r#""terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File"}],"#,
    r#""dnsPolicy":"ClusterFirst","restartPolicy":"Always","schedulerName":"default-scheduler","#,
    r#""securityContext":{},"terminationGracePeriodSeconds":360}}}}"#,
);

/// JSON kept as compressed text until a comparison needs it. Equal values pack to equal bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Packed(Box<[u8]>);

impl Packed {
    pub(super) fn new(value: &impl Serialize) -> Self {
        let text = serde_json::to_vec(value).expect("JSON values serialise");
        // A copy, since shrinking the buffer in place would leave holes in the heap.
        Self(compress_prepend_size_with_dict(&text, COMMON.as_bytes()).as_slice().into())
    }

    pub(super) fn unpack(&self) -> Value {
        let text = decompress_size_prepended_with_dict(&self.0, COMMON.as_bytes());
        serde_json::from_slice(&text.expect("it was packed here")).unwrap_or_default()
    }
}

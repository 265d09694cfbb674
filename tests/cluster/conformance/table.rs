//! Operations on an API server, and their outcomes. The simulator's model and the real server must
//! both give them.

use std::fmt::Debug;

use ebb_core::api::{
    Kind, Object, Outcome, Refusal, Request, Response, Subresource, Verb, Version,
};
use serde_json::{Value, json};

pub(super) trait Server {
    fn send(&mut self, request: &Request) -> Vec<Response>;
    /// Gives the controllers a moment to react.
    fn settle(&mut self);
}

pub(super) fn check(server: &mut dyn Server, namespace: &str) {
    let mut table = Table { server, namespace, mismatches: Vec::new() };
    for rows in [identity, versions, defaults, validation, scaling, status, lists, watches, garbage]
    {
        rows(&mut table);
    }
    assert!(table.mismatches.is_empty(), "{:#?}", table.mismatches);
}

const HPA: Kind = Kind::HorizontalPodAutoscaler;

fn identity(t: &mut Table<'_>) {
    t.row("get what is absent", |t| t.get(Kind::Service, "a").err(), Some(Refusal::NotFound));
    t.row(
        "patch what is absent",
        |t| t.patch(Kind::Service, "a", json!({})).err(),
        Some(Refusal::NotFound),
    );
    let first = t.create(Kind::Service, service("a")).unwrap().metadata;
    t.row("create twice", |t| t.create(Kind::Service, service("a")).err(), Some(Refusal::Conflict));
    t.row(
        "delete under another UID",
        |t| t.delete(Kind::Service, "a", "other"),
        Some(Refusal::Conflict),
    );
    t.row("delete under its UID", |t| t.delete(Kind::Service, "a", &first.uid), None);
    t.row("delete twice", |t| t.delete(Kind::Service, "a", &first.uid), Some(Refusal::NotFound));
    let second = t.create(Kind::Service, service("a")).unwrap().metadata;
    let stale = Verb::Delete {
        name: "a".into(),
        uid: second.uid.clone(),
        version: Some(first.resource_version),
    };
    t.row(
        "delete at a past version",
        |t| t.one(Kind::Service, stale).err(),
        Some(Refusal::Conflict),
    );
    t.row("a new object has a new UID", |_| second.uid != first.uid, true);
    t.row("and a later version", |_| second.resource_version > first.resource_version, true);
    let stale =
        json!({"metadata": {"resourceVersion": first.resource_version, "labels": {"x": "1"}}});
    t.row(
        "patch at its predecessor's version",
        |t| t.patch(Kind::Service, "a", stale).err(),
        Some(Refusal::Conflict),
    );
}

fn versions(t: &mut Table<'_>) {
    let created = t.create(Kind::Service, service("b")).unwrap().metadata.resource_version;
    let at_creation =
        |value| json!({"metadata": {"resourceVersion": created, "labels": {"x": value}}});
    let version = |object: Object| object.metadata.resource_version;
    t.row(
        "a patch that changes nothing",
        |t| t.patch(Kind::Service, "b", at_creation(Value::Null)).map(version),
        Ok(created),
    );
    t.row(
        "one that does",
        |t| t.patch(Kind::Service, "b", at_creation(json!("1"))).map(|it| version(it) > created),
        Ok(true),
    );
    t.row(
        "the same again",
        |t| t.patch(Kind::Service, "b", at_creation(json!("1"))).err(),
        Some(Refusal::Conflict),
    );

    t.row(
        "a first generation",
        |t| t.create(Kind::Deployment, deployment("b")).map(generation),
        Ok(1),
    );
    for (what, patch, expected) in [
        ("a label", json!({"metadata": {"labels": {"x": "1"}}}), 1),
        ("an annotation", json!({"metadata": {"annotations": {"x": "1"}}}), 2),
        ("the spec", json!({"spec": {"revisionHistoryLimit": 0}}), 3),
    ] {
        t.row(
            &format!("a Deployment's generation after {what}"),
            |t| t.patch(Kind::Deployment, "b", patch).map(generation),
            Ok(expected),
        );
    }
}

fn defaults(t: &mut Table<'_>) {
    let mut sparse = deployment("c");
    let pod = &mut sparse["spec"]["template"]["spec"];
    (pod["hostNetwork"], pod["containers"][0]["args"]) = (json!(false), json!([]));
    pod["containers"][0]["env"] = json!([{"name": "EMPTY", "value": ""}]);
    let stored = t.create(Kind::Deployment, sparse).unwrap().spec;
    let container = json!({
        "name": "app", "image": "app:1", "env": [{"name": "EMPTY"}], "ports": [{"containerPort": 80, "protocol": "TCP"}],
        "imagePullPolicy": "IfNotPresent", "resources": {},
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
    });
    let pod = json!({
        "containers": [container], "dnsPolicy": "ClusterFirst", "restartPolicy": "Always",
        "schedulerName": "default-scheduler", "securityContext": {}, "terminationGracePeriodSeconds": 30,
    });
    t.row("a pod's defaults", |_| &stored["template"]["spec"], &pod);
    t.row(
        "a rollout's",
        |_| {
            json!([stored["revisionHistoryLimit"], stored["strategy"]["rollingUpdate"]["maxSurge"]])
        },
        json!([10, "25%"]),
    );
    let unset = json!({"spec": {"template": {"spec": {"dnsPolicy": null}}}});
    t.row(
        "a default comes back, with no new generation",
        |t| t.patch(Kind::Deployment, "c", unset).map(generation),
        Ok(1),
    );
    let stored = t.create(Kind::Service, service("c")).unwrap().spec;
    t.row(
        "a Service's",
        |_| json!([stored["type"], stored["ports"]]),
        json!(["ClusterIP", [{"port": 80, "targetPort": 80, "protocol": "TCP"}]]),
    );
    t.row(
        "an HPA's",
        |t| t.create(HPA, autoscaler("c", json!({}))).map(|it| it.spec["minReplicas"].clone()),
        Ok(json!(1)),
    );
}

fn validation(t: &mut Table<'_>) {
    t.create(Kind::Deployment, deployment("d")).unwrap();
    let pod = |pod| json!({"template": {"spec": pod}});
    let mount = json!([{"name": "app", "image": "app:1", "volumeMounts": [{"name": "none", "mountPath": "/none"}]}]);
    for (what, spec) in [
        (
            "another selector",
            json!({"selector": {"matchLabels": {"x": "1"}}, "template": {"metadata": {"labels": {"x": "1"}}}}),
        ),
        (
            "pods that the selector misses",
            json!({"template": {"metadata": {"labels": {"app": "other"}}}}),
        ),
        ("no image", pod(json!({"containers": [{"name": "app"}]}))),
        ("a mount with no volume", pod(json!({"containers": mount}))),
        ("pods that never restart", pod(json!({"restartPolicy": "Never"}))),
    ] {
        t.row(
            what,
            |t| t.patch(Kind::Deployment, "d", json!({"spec": spec})).err(),
            Some(Refusal::Invalid),
        );
    }
    for bounds in [json!({"minReplicas": 0}), json!({"minReplicas": 9})] {
        t.row(
            &format!("an HPA with {bounds}"),
            |t| t.create(HPA, autoscaler("d", bounds)).err(),
            Some(Refusal::Invalid),
        );
    }
}

fn scaling(t: &mut Table<'_>) {
    t.create(Kind::Deployment, deployment("e")).unwrap();
    t.server.settle();
    let before = t.get(Kind::Deployment, "e").unwrap().metadata.resource_version;
    let scale = |t: &mut Table<'_>, version: Option<Version>, replicas: i32| {
        let patch =
            json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}});
        t.patch_part(Kind::Deployment, "e", Some(Subresource::Scale), patch)
            .map(|scale| scale.metadata.resource_version > before)
    };

    t.row("scale below zero", |t| scale(t, None, -1), Err(Refusal::Invalid));
    t.row("scale at its version", |t| scale(t, Some(before), 1), Ok(true));
    t.row("scale at a past version", |t| scale(t, Some(before), 0), Err(Refusal::Conflict));
    t.row("scale with no version", |t| scale(t, None, 0), Ok(true));
    t.row(
        "each is a generation",
        |t| t.get(Kind::Deployment, "e").map(|it| (it.spec["replicas"].clone(), generation(it))),
        Ok((json!(0), 3)),
    );
}

fn status(t: &mut Table<'_>) {
    let created = t.create(Kind::Function, function("f")).unwrap().metadata.resource_version;
    let both = json!({"spec": {"idletimeout": 1}, "status": {"observedGeneration": 1}});
    let seen = |it: Object| (it.spec["idletimeout"].clone(), generation(it));
    t.row(
        "a status patch leaves the spec",
        |t| t.patch_part(Kind::Function, "f", Some(Subresource::Status), both.clone()).map(seen),
        Ok((Value::Null, 1)),
    );
    t.row(
        "a plain one does not",
        |t| t.patch(Kind::Function, "f", json!({"spec": both["spec"]})).map(seen),
        Ok((json!(1), 2)),
    );
    let stale =
        json!({"metadata": {"resourceVersion": created}, "status": {"observedGeneration": 2}});
    t.row(
        "status at a past version",
        |t| t.patch_part(Kind::Function, "f", Some(Subresource::Status), stale).err(),
        Some(Refusal::Conflict),
    );
    t.row(
        "an annotation is no generation",
        |t| {
            t.patch(Kind::Function, "f", json!({"metadata": {"annotations": {"x": "1"}}}))
                .map(generation)
        },
        Ok(2),
    );
}

fn lists(t: &mut Table<'_>) {
    let [.., last] =
        ["g1", "g2", "g3"].map(|name| t.create(Kind::Service, labelled(service(name))).unwrap());
    let (version, page, first) = t.list(Kind::Service, None);
    t.row("a first page, by label", |_| first.join(" "), "g1 g2".into());
    t.create(Kind::Service, labelled(service("g4"))).unwrap();
    t.delete(Kind::Service, "g3", &last.metadata.uid);
    t.row(
        "a later page shows the same moment",
        |t| t.list(Kind::Service, page),
        (version, None, vec!["g3".to_owned()]),
    );
    t.patch(Kind::Service, "g2", json!({"metadata": {"labels": {"tier": "a"}}})).unwrap();
    t.row(
        "a selection by another label",
        |t| t.select(Kind::Service, "tier", "a"),
        vec!["g2".into()],
    );
}

fn watches(t: &mut Table<'_>) {
    let (start, ..) = t.list(Kind::Service, None);
    let uid = t.create(Kind::Service, service("h")).unwrap().metadata.uid;
    let mut versions = Vec::new();
    for labels in [
        json!({"executorType": "container"}),
        json!({"x": "1"}),
        json!({"executorType": null}),
        json!({"executorType": "container"}),
    ] {
        versions.push(
            t.patch(Kind::Service, "h", json!({"metadata": {"labels": labels}}))
                .unwrap()
                .metadata
                .resource_version,
        );
    }
    t.delete(Kind::Service, "h", &uid);
    t.server.settle();
    let events = t.watch(Kind::Service, start);
    t.row(
        "losing the label looks like a deletion",
        |_| events.iter().map(|it| it.0).collect::<Vec<_>>(),
        vec!["+", "+", "-", "+", "-"],
    );
    t.row(
        "each event has its write's version",
        |_| events.iter().map(|it| it.1).take(4).collect(),
        versions.clone(),
    );
    t.row(
        "a deletion has one of its own",
        |_| events.last().is_some_and(|last| last.1 > versions[3]),
        true,
    );
    t.row("a watch resumes after a version", |t| t.watch(Kind::Service, versions[2]).len(), 2);
    t.row(
        "but not after an ancient one",
        |t| t.watch(Kind::Function, Version(1)),
        vec![("expired", Version(0))],
    );
}

fn garbage(t: &mut Table<'_>) {
    let [kept, deleted] =
        ["i", "j"].map(|name| t.create(Kind::Service, service(name)).unwrap().metadata.uid);
    for (name, owner, uid) in [
        ("of-kept", "i", &kept),
        ("of-deleted", "j", &deleted),
        ("of-predecessor", "i", &"other".into()),
    ] {
        let mut owned = service(name);
        owned["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "v1", "kind": "Service", "name": owner, "uid": uid}]);
        t.create(Kind::Service, owned).unwrap();
    }
    t.delete(Kind::Service, "j", &deleted);
    let left = |t: &mut Table<'_>| {
        ["of-kept", "of-deleted", "of-predecessor"].map(|name| t.get(Kind::Service, name).is_ok())
    };
    for _ in 0..60 {
        if left(t)[1..].contains(&true) {
            t.server.settle();
        }
    }
    t.row("only what has a living owner stays", left, [true, false, false]);
}

fn generation(object: Object) -> u64 {
    object.metadata.generation
}

fn service(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"ports": [{"port": 80}]}})
}

fn labelled(mut object: Value) -> Value {
    object["metadata"]["labels"] = json!({"executorType": "container"});
    object
}

fn deployment(name: &str) -> Value {
    let pod = json!({"containers": [{"name": "app", "image": "app:1", "ports": [{"containerPort": 80}]}]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    json!({"metadata": {"name": name}, "spec": {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template}})
}

fn autoscaler(name: &str, mut spec: Value) -> Value {
    (spec["maxReplicas"], spec["scaleTargetRef"]) =
        (json!(3), json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name}));
    json!({"metadata": {"name": name}, "spec": spec})
}

fn function(name: &str) -> Value {
    let spec = json!({"InvokeStrategy": {"ExecutionStrategy": {"ExecutorType": "poolmgr"}}});
    json!({"apiVersion": "fission.io/v1", "kind": "Function", "metadata": {"name": name}, "spec": spec})
}

struct Table<'a> {
    server: &'a mut dyn Server,
    namespace: &'a str,
    mismatches: Vec<String>,
}

impl Table<'_> {
    fn row<T: PartialEq + Debug>(
        &mut self,
        what: &str,
        operation: impl FnOnce(&mut Self) -> T,
        expected: T,
    ) {
        let outcome = operation(self);
        if outcome != expected {
            self.mismatches.push(format!("{what}: {outcome:?}, not {expected:?}"));
        }
    }

    fn send(&mut self, kind: Kind, verb: Verb) -> Vec<Response> {
        self.server.send(&Request::new(kind, Some(self.namespace.into()), verb))
    }

    fn one(&mut self, kind: Kind, verb: Verb) -> Result<Object, Refusal> {
        match self.send(kind, verb).pop() {
            Some(Response::Done(Outcome::Applied(object))) => Ok(object.unwrap_or_default()),
            Some(Response::Done(Outcome::Rejected(rejection))) => Err(rejection.refusal),
            other => panic!("no definite outcome: {other:?}"),
        }
    }

    fn get(&mut self, kind: Kind, name: &str) -> Result<Object, Refusal> {
        self.one(kind, Verb::Get { name: name.into() })
    }

    fn create(&mut self, kind: Kind, object: Value) -> Result<Object, Refusal> {
        self.one(kind, Verb::Create { object })
    }

    fn patch(&mut self, kind: Kind, name: &str, patch: Value) -> Result<Object, Refusal> {
        self.patch_part(kind, name, None, patch)
    }

    fn patch_part(
        &mut self,
        kind: Kind,
        name: &str,
        subresource: Option<Subresource>,
        patch: Value,
    ) -> Result<Object, Refusal> {
        self.one(kind, Verb::Patch { name: name.into(), subresource, patch })
    }

    fn delete(&mut self, kind: Kind, name: &str, uid: &str) -> Option<Refusal> {
        self.one(kind, Verb::Delete { name: name.into(), uid: uid.into(), version: None }).err()
    }

    /// A page of two: its version, the next page's token, and the names.
    fn list(&mut self, kind: Kind, page: Option<String>) -> (Version, Option<String>, Vec<String>) {
        let mut found = (Version(0), None, Vec::new());
        for response in self.send(kind, Verb::List { limit: 2, page }) {
            match response {
                Response::Page { version, next } => (found.0, found.1) = (version, next),
                Response::Present(object) => found.2.push(object.metadata.name.to_string()),
                _ => {}
            }
        }
        found
    }

    fn select(&mut self, kind: Kind, label: &str, value: &str) -> Vec<String> {
        let responses = self.send(kind, Verb::Select { label: label.into(), value: value.into() });
        let name = |response| match response {
            Response::Present(object) => Some(object.metadata.name.to_string()),
            _ => None,
        };
        responses.into_iter().filter_map(name).collect()
    }

    fn watch(&mut self, kind: Kind, after: Version) -> Vec<(&'static str, Version)> {
        let event = |response| match response {
            Response::Present(object) => Some(("+", object.metadata.resource_version)),
            Response::Deleted(object) => Some(("-", object.metadata.resource_version)),
            Response::Done(Outcome::Rejected(rejection))
                if rejection.refusal == Refusal::Expired =>
            {
                Some(("expired", Version(0)))
            }
            _ => None,
        };
        self.send(kind, Verb::Watch { after, seconds: 1 }).into_iter().filter_map(event).collect()
    }
}

use super::*;
use crate::Command;

struct Rig {
    env: Env,
    kube: Kube,
}

impl Rig {
    /// It watches the pods of namespace `a`, of which there are none.
    fn started() -> Self {
        let mut rig = Self { env: Env::new(Time::ZERO, 0), kube: Kube::new(&Config::default()) };
        rig.kube.watch(&mut rig.env, Kind::Pod, Some("a".into()));
        rig.serve("");
        rig
    }

    /// Answers every request, with these items in each list. This returns the id of the last watch.
    fn serve(&mut self, items: &str) -> Option<RequestId> {
        let list = format!(r#"{{"metadata":{{"resourceVersion":"5"}},"items":[{items}]}}"#);
        let mut watch = None;
        while let Some(Command::Request { id, request }) = self.env.outbox.pop_front() {
            let responses = match request.verb {
                Verb::Release => request.decode(200, br#"{"gitVersion":"v1.34.0"}"#),
                Verb::List { .. } => request.decode(200, list.as_bytes()),
                _ => {
                    watch = Some(id);
                    vec![Response::Watching]
                }
            };
            responses
                .into_iter()
                .for_each(|response| self.kube.on_response(&mut self.env, id, response));
        }
        watch
    }

    fn gone(&mut self) -> Vec<String> {
        let events = std::iter::from_fn(|| self.kube.poll_event());
        events
            .filter_map(|event| {
                if let Event::Gone(_, name) = event { Some(name.to_string()) } else { None }
            })
            .collect()
    }
}

const POD: &str = r#"{"metadata":{"namespace":"b","name":"web","uid":"1","resourceVersion":"4"}}"#;

#[test]
fn a_watch_that_is_started_while_running_lists_at_once_and_only_once() {
    let mut rig = Rig::started();
    assert_eq!(rig.kube.freshness(Kind::Pod, "b"), Freshness::Unlisted);
    rig.kube.watch(&mut rig.env, Kind::Pod, Some("b".into()));
    rig.kube.watch(&mut rig.env, Kind::Pod, Some("b".into()));
    assert_eq!(rig.env.outbox.len(), 1);
    rig.serve(POD);
    assert_eq!(rig.kube.freshness(Kind::Pod, "b"), Freshness::Current);
    assert_eq!(rig.kube.version(Kind::Pod, &ObjectName::new("b", "web")), Some(Version(4)));
}

#[test]
fn a_watch_that_is_stopped_is_cancelled_and_forgets_its_objects_and_no_others() {
    let mut rig = Rig::started();
    rig.kube.watch(&mut rig.env, Kind::Pod, Some("b".into()));
    let watch = rig.serve(POD).unwrap();
    rig.kube.unwatch(&mut rig.env, Kind::Pod, Some("b"));
    assert_eq!(rig.env.outbox.pop_front(), Some(Command::Cancel(watch)));
    assert_eq!(rig.gone(), ["b/web"]);
    assert_eq!(
        ["a", "b"].map(|it| rig.kube.freshness(Kind::Pod, it)),
        [Freshness::Current, Freshness::Unlisted]
    );

    rig.kube.on_response(&mut rig.env, watch, Response::Done(Outcome::Applied(None)));
    assert!(rig.env.outbox.is_empty() && rig.env.timers.next().is_none());
}

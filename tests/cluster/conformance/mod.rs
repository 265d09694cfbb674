mod table;

use ebb_core::api::{Request, Response, Verb};

use crate::harness::{Site, crd_is_ebbs, kube, pause};

struct Real;

impl table::Server for Real {
    fn send(&mut self, request: &Request) -> Vec<Response> {
        let reply = kube().perform(request);
        if reply.status == 200 && matches!(request.verb, Verb::Watch { .. }) {
            let events = reply.body.lines().map(|line| request.decode_event(line.as_bytes()));
            return [Response::Watching].into_iter().chain(events).collect();
        }
        request.decode(reply.status, reply.body.as_bytes())
    }

    fn settle(&mut self) {
        pause(1);
    }
}

#[test]
fn the_real_api_server_gives_the_outcomes_in_the_table() {
    assert!(crd_is_ebbs(), "the model's Functions follow ebb's own CRD; pass `--skip conformance`");
    let site = Site::new();
    table::check(&mut Real, &site.namespace);
}

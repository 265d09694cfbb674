//! Runs the table of requests that the cluster tests also run against a real API server.

use ebb_core::api::{Request, Response};

use super::ApiServer;

#[path = "../../../../tests/cluster/conformance/table.rs"]
mod table;

impl table::Server for ApiServer {
    fn send(&mut self, request: &Request) -> Vec<Response> {
        self.serve(request, 0)
    }

    fn settle(&mut self) {
        self.collect_garbage();
    }
}

#[test]
fn the_modelled_api_server_gives_the_outcomes_in_the_table() {
    table::check(&mut ApiServer::new(u32::MAX), "default");
}

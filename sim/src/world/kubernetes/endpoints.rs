//! The EndpointSlice controller, and kube-proxy. Each acts some time after the change that it follows.

use std::collections::BTreeSet;
use std::net::Ipv6Addr;
use std::time::Duration;

use ebb_core::Time;
use ebb_core::api::{Kind, Labels, Object, ObjectName};
use serde_json::json;

use crate::model::fact::{Actor, Change};
use crate::model::services::{self, Routes};
use crate::model::{POD_NETWORK, Pod};
use crate::world::Context;

const SYNC_MILLIS: u64 = 20;
const PROXY_LAG_DEFAULT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(in crate::world) struct Endpoints {
    /// The Services that the controller has yet to look at.
    pending: BTreeSet<ObjectName>,
    /// kube-proxy applies changes in order, and the last so far at this time.
    proxy_busy_until: Time,
}

pub(in crate::world) enum Event {
    Sync(ObjectName),
    /// kube-proxy takes on these routes for a Service, or with `None` forgets it.
    Program(ObjectName, Option<Routes>),
}

pub(in crate::world) fn on_change(cx: &mut Context<'_>, change: &Change) {
    let object = change.object();
    match change.kind {
        _ if services::is_a_functions(object) => {}
        Kind::Service => {
            sync_soon(cx, change.name.clone());
            program_soon(cx, change.name.clone());
        }
        Kind::Pod => {
            let selecting = services::all(&cx.model)
                .filter(|it| it.metadata.namespace == object.metadata.namespace);
            let names = Vec::from_iter(
                selecting
                    .filter(|it| services::would_select(it, &object.metadata.labels))
                    .map(Object::name),
            );
            names.into_iter().for_each(|service| sync_soon(cx, service));
        }
        Kind::EndpointSlice => {
            services::service_of(object).into_iter().for_each(|service| program_soon(cx, service))
        }
        _ => {}
    }
}

pub(in crate::world) fn on_event(cx: &mut Context<'_>, event: Event) {
    match event {
        Event::Sync(service) if cx.model.now < cx.faults.controller_stalled_until => {
            cx.agenda.add(cx.faults.controller_stalled_until, Event::Sync(service))
        }
        Event::Sync(service) => sync(cx, &service),
        Event::Program(service, Some(routes)) => _ = cx.model.routes.insert(service, routes),
        Event::Program(service, None) => _ = cx.model.routes.remove(&service),
    }
}

fn sync_soon(cx: &mut Context<'_>, service: ObjectName) {
    if cx.endpoints.pending.insert(service.clone()) {
        cx.after_about(SYNC_MILLIS, Event::Sync(service));
    }
}

fn sync(cx: &mut Context<'_>, name: &ObjectName) {
    cx.endpoints.pending.remove(name);
    let slice_name = ObjectName::new(name.namespace.clone(), format!("{}-pods", name.name));
    let slice = cx.model.api.get(Kind::Service, name).map(|service| {
        let fleets = cx.model.fleets.iter().filter(|(workload, _)| workload.namespace == name.namespace);
        let is_selected = |pod: &&Pod| !services::has_key(service) && services::would_select(service, &pod.template.labels);
        let running = fleets.flat_map(|(_, fleet)| &fleet.pods).filter(|pod| pod.outcome == Some(Ok(())));
        let endpoint = |pod: &Pod| json!({"addresses": [Ipv6Addr::from(POD_NETWORK | u128::from(pod.id))], "conditions": {"ready": pod.is_ready()}});
        let mut slice = Object::default();
        slice.metadata.namespace = slice_name.namespace.clone();
        slice.metadata.name = slice_name.name.clone();
        slice.metadata.uid = format!("{}-pods", service.metadata.uid).into();
        slice.metadata.labels = Labels::from([("kubernetes.io/service-name".into(), name.name.to_string())]).into();
        slice.spec = json!({"endpoints": Vec::from_iter(running.filter(is_selected).map(endpoint))}).into();
        slice
    });
    if slice.as_ref().map(|it| &it.spec)
        != cx.model.api.get(Kind::EndpointSlice, &slice_name).map(|it| &it.spec)
    {
        cx.write(Actor::Cluster, |api| _ = api.store(Kind::EndpointSlice, slice_name, slice));
    }
}

fn program_soon(cx: &mut Context<'_>, name: ObjectName) {
    let routes = cx.model.api.get(Kind::Service, &name).map(|service| {
        let slices = services::slices_of(&cx.model, &name);
        let endpoints = slices.flat_map(|slice| {
            services::ready_addresses(slice).map(|address| (address, slice.spec["ports"].clone()))
        });
        Routes {
            ports: service.spec["ports"].as_array().cloned().unwrap_or_default(),
            endpoints: endpoints.collect(),
        }
    });
    let longest = cx.scenario.world.proxy_lag.map_or(PROXY_LAG_DEFAULT, |lag| lag.0);
    let lag =
        if cx.scenario.world.jitter { longest * cx.random.u32(..=100) / 100 } else { longest };
    cx.endpoints.proxy_busy_until = cx.endpoints.proxy_busy_until.max(cx.model.now + lag);
    cx.agenda.add(cx.endpoints.proxy_busy_until, Event::Program(name, routes));
}

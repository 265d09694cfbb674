//! Describes Services for `/v1/services` and workers for `/v1/workers`, and so for `ebb list` and `ebb why`.

use super::observed::ServicePort;
use super::state::Service;
use super::table::Table;
use super::view::{self, View};
use super::workload::Workload;
use crate::api::{Name, ObjectName, is_dns_label};
use crate::base::Key;
use crate::context::Context;
use crate::kube::Freshness;
use crate::{
    Answer, Cause, Hold, Phase, PolicyReport, PortReport, Reason, ServiceReport, ServicesConfig,
};

pub(super) fn describe(
    cx: &Context,
    config: &ServicesConfig,
    table: &Table,
    name: &ObjectName,
) -> Result<Answer, Cause> {
    Ok(Answer::Service(report(cx, config, table, find(cx, config, table, name)?).into()))
}

pub(super) fn workload_to_scale(
    cx: &Context,
    config: &ServicesConfig,
    table: &Table,
    name: &ObjectName,
) -> Result<Key, Cause> {
    let service = find(cx, config, table, name)?;
    let no_workload =
        || service.refusal.clone().unwrap_or_else(|| not_found(name, "selects no workload"));
    let key = service.workload.ok_or_else(no_workload)?;
    table.workloads[key].switched_off().map_or(Ok(key), Err)
}

pub(super) fn list(
    cx: &Context,
    config: &ServicesConfig,
    table: &Table,
    (namespace, after, limit): (Option<Name>, Option<ObjectName>, usize),
) -> Result<Answer, Cause> {
    let start = start_of_page(cx, config, namespace.as_ref(), after)?;
    let in_namespace =
        |service: &&Service| namespace.as_ref().is_none_or(|it| service.name.namespace == *it);
    let rest = table.services_after(start).take_while(in_namespace).filter(|it| is_listed(it));
    Ok(page(rest, limit, |service| report(cx, config, table, service)))
}

pub(super) fn list_workers(
    cx: &Context,
    config: &ServicesConfig,
    table: &Table,
    (namespace, after, limit): (Option<Name>, Option<ObjectName>, usize),
) -> Result<Answer, Cause> {
    let start = start_of_page(cx, config, namespace.as_ref(), after)?;
    let in_namespace =
        |it: &&Workload| namespace.as_ref().is_none_or(|wanted| it.name.namespace == *wanted);
    let rest =
        table.workloads_after(start).take_while(in_namespace).filter(|it| it.front.is_worker);
    let report = |worker: &Workload| {
        let mut report =
            of_workload(cx, config, &worker.name, Some(worker), worker.front.is_managed);
        if worker.front.is_managed {
            report.phase = phase_of_managed(worker);
        }
        report
    };
    Ok(page(rest, limit, report))
}

fn page<T>(
    mut rest: impl Iterator<Item = T>,
    limit: usize,
    report: impl Fn(T) -> ServiceReport,
) -> Answer {
    let items = Vec::from_iter(rest.by_ref().take(limit).map(report));
    let last = rest.next().and(items.last());
    Answer::Services {
        next: last.map(|it| ObjectName::new(it.namespace.clone(), it.name.clone())),
        items,
    }
}

fn start_of_page(
    cx: &Context,
    config: &ServicesConfig,
    namespace: Option<&Name>,
    after: Option<ObjectName>,
) -> Result<Option<ObjectName>, Cause> {
    match namespace {
        Some(namespace) => check_namespace(cx, config, namespace)?,
        None if view::is_listing(cx, config) => return Err(Cause::still_listing()),
        None => {}
    }
    Ok(after.max(namespace.map(|namespace| ObjectName::new(namespace.clone(), ""))))
}

fn find<'a>(
    cx: &Context,
    config: &ServicesConfig,
    table: &'a Table,
    name: &ObjectName,
) -> Result<&'a Service, Cause> {
    if !is_dns_label(&name.namespace) || !is_dns_label(&name.name) {
        return Err(Cause::new(
            Reason::BadCall,
            "the Service's namespace or name is not a valid Kubernetes name",
        ));
    }
    check_namespace(cx, config, &name.namespace)?;
    let service =
        table.service_key(name).map(|key| &table.services[key]).filter(|it| is_listed(it));
    service.ok_or_else(|| not_found(name, "does not exist, or is not labelled ebb/sleep=true"))
}

/// A Service that ebb has made for a Function is a part of that Function.
fn is_listed(service: &Service) -> bool {
    service.concerns_ebb() && !service.is_ebbs()
}

fn check_namespace(cx: &Context, config: &ServicesConfig, namespace: &str) -> Result<(), Cause> {
    if !cx.watches_services(namespace) {
        Err(cx.unwatched(namespace))
    } else if View::of(cx, namespace).essential == Freshness::Unlisted
        || view::is_listing(cx, config)
    {
        Err(view::error(&cx.kube, namespace)
            .map_or_else(Cause::still_listing, |error| Cause::new(Reason::Unavailable, error)))
    } else {
        Ok(())
    }
}

fn not_found(service: &ObjectName, why: &str) -> Cause {
    Cause::new(Reason::NotFound, format!("Service {service} {why}"))
}

fn report(
    cx: &Context,
    config: &ServicesConfig,
    table: &Table,
    service: &Service,
) -> ServiceReport {
    let workload = service.workload.and_then(|key| table.workloads.get(key));
    let mut report = of_workload(cx, config, &service.name, workload, service.is_managed());
    if let Some(fault) = &service.fault.cause {
        report.reason = Some(fault.reason);
        report.message = Some(fault.message.clone());
    }
    let port = |it: &ServicePort| PortReport {
        port: it.number,
        http: it.is_http,
        relay_port: service.ports.get(&it.name).copied(),
    };
    ServiceReport {
        phase: phase(service, workload),
        waiting_for: waiting_for(cx, config, table, service).map(Into::into),
        ports: service.object.iter().flat_map(|it| &it.ports).map(port).collect(),
        ..report
    }
}

/// The part of a report that needs no Service.
fn of_workload(
    cx: &Context,
    config: &ServicesConfig,
    name: &ObjectName,
    workload: Option<&Workload>,
    is_managed: bool,
) -> ServiceReport {
    let now = cx.env.now;
    let fault = workload.and_then(|it| it.switched_off().or(it.fault.cause.clone()));
    let open_requests =
        workload.map_or(0, |it| it.in_flight() + cx.followers.open_requests(now, &it.name));
    let awake = workload.filter(|it| is_managed && it.replicas() > 0);
    let sleeps_in = |it: &Workload| {
        let proxied_for_long = it.front.proxied_since? + it.proxied_time_needed(config.proxy_lag);
        let at = it.scaler.idle_at(&it.target()).max(proxied_for_long).max(it.contest.until);
        let is_free =
            it.open + open_requests == 0 && it.directives.holds(cx, &it.name).next().is_none();
        is_free.then(|| (at - now).as_secs())
    };
    let policy = |it: &Workload| PolicyReport {
        recent_uses: it.recent_uses.report(now),
        last_wake: it.cold_start.last(),
        savings: it.savings.report(now),
        ..it.directives.report(cx, &it.name, &it.scaler, it.replicas() > 0)
    };
    ServiceReport {
        namespace: name.namespace.clone(),
        name: name.name.clone(),
        workload: workload.map(|it| it.name.name.clone()),
        phase: Phase::Refused,
        replicas: workload.map_or(0, Workload::replicas),
        ready_replicas: workload.map_or(0, |it| it.endpoints.ready().map(|_| 1).sum()),
        reason: fault.as_ref().map(|fault| fault.reason),
        message: fault.map(|fault| fault.message),
        waiting_callers: workload.map_or(0, |it| it.waiting),
        open_requests,
        sleeps_in_seconds: awake.and_then(sleeps_in),
        held_by: awake.map(|it| holds(cx, it, open_requests)).unwrap_or_default(),
        waiting_for: workload.and_then(|it| Some(it.diagnosis().delay()?.cause.message)),
        ports: Vec::new(),
        policy: workload.map(policy).unwrap_or_default(),
    }
}

fn phase(service: &Service, workload: Option<&Workload>) -> Phase {
    let Some(workload) = workload.filter(|it| service.is_managed() && it.object.is_some()) else {
        return if service.is_labelled() { Phase::Refused } else { Phase::Leaving };
    };
    let is_contested =
        service.fault.cause.as_ref().is_some_and(|it| it.reason == Reason::Contested);
    if service.path.proxied_since.is_none() && !is_contested {
        Phase::Adopting
    } else {
        phase_of_managed(workload)
    }
}

fn phase_of_managed(workload: &Workload) -> Phase {
    let has_fault = workload.fault.cause.as_ref().is_some_and(|it| it.reason != Reason::Contested);
    if workload.switched_off().is_some() {
        Phase::Off
    } else if workload.has_ready_pod() {
        Phase::Serving
    } else if has_fault {
        Phase::Failing
    } else if workload.replicas() > 0 || workload.scaler.wants_pod(workload.target().policy) {
        Phase::Waking
    } else {
        Phase::Asleep
    }
}

fn holds(cx: &Context, workload: &Workload, open_requests: usize) -> Vec<Hold> {
    let now = cx.env.now;
    let lasting = [
        (Hold::Callers, workload.waiting > 0),
        (Hold::Requests, open_requests > 0),
        (Hold::DirectTraffic, workload.front.proxied_since.is_none()),
        (Hold::Contested, now < workload.contest.until),
        (Hold::BrokenView, View::of(cx, &workload.name.namespace).whole < Freshness::Current),
    ];
    let timed =
        workload.scaler.awake_reasons(&workload.target()).map(|(hold, until)| (hold, until > now));
    let own = lasting.into_iter().chain(timed).filter(|&(_, holds)| holds).map(|(hold, _)| hold);
    own.chain(workload.directives.holds(cx, &workload.name)).collect()
}

fn waiting_for(
    cx: &Context,
    config: &ServicesConfig,
    table: &Table,
    service: &Service,
) -> Option<String> {
    let object = service.object.as_ref()?;
    if !service.is_managed() {
        let is_users = object.has_key && !object.key_is_ebbs;
        return is_users.then(|| "you to remove the key ebb/proxied from its selector; until then ebb relays its connections".into());
    }
    if service.ports.is_empty() {
        let namespace = view::unsure_of_ports(cx, config).unwrap_or(&service.name.namespace);
        let error = view::error(&cx.kube, namespace).or(cx.namespaces.error(&cx.kube));
        return error
            .map(str::to_owned)
            .or_else(|| cx.namespaces.missing_claim(&service.name.namespace));
    }
    if object.has_key
        && let Some((name, _)) = service.pod_slices.iter().find(|(_, slice)| !slice.is_empty)
    {
        return Some(format!("EndpointSlice {name} to be empty, since it leads past ebb"));
    }
    let workload = table.workloads.get(service.workload?)?;
    let mut others = workload.selected_by.iter().map(|&key| &table.services[key]);
    if let Some(other) = others.find(|it| it.is_labelled() && !it.is_managed()) {
        return Some(format!(
            "Service {}, which also selects its workload, and is refused",
            other.name.name
        ));
    }
    Some(workload.diagnosis().delay()?.cause.message.to_string())
}

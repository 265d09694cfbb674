//! The calls about functions that are answered at once, and the checks that all calls share.

use super::identity;
use super::workload::report;
use super::workloads::Workloads;
use crate::api::{Kind, Name, ObjectName, is_dns_label, is_dns_subdomain};
use crate::context::Context;
use crate::kube::Freshness;
use crate::{Answer, Cause, FunctionPage, Reason};

/// ebb is ready once every namespace has been listed or has failed, and at least one of the named ones has
/// been listed. One that is forbidden, or that joins later, must not take the others out of service.
pub(crate) fn readiness(cx: &Context) -> Result<(), Cause> {
    cx.namespaces.readiness(&cx.kube)?;
    let everywhere = [Name::default()].into();
    let namespaces = cx.config.namespaces.as_ref().unwrap_or(&everywhere);
    let unlisted: Vec<_> =
        namespaces.iter().filter_map(|namespace| unlisted(cx, namespace)).collect();
    match unlisted.first() {
        Some(first)
            if unlisted.len() == namespaces.len() || unlisted.contains(&Unlisted::Listing) =>
        {
            Err(first.cause())
        }
        _ => Ok(()),
    }
}

/// A *tap* is a router's report that it has sent requests to these addresses.
pub(super) fn tap(cx: &mut Context, workloads: &mut Workloads, addresses: &[Name]) -> Answer {
    let mut unknown = 0;
    for address in addresses {
        match identity::workload_at(address).and_then(|name| workloads.of_objects(&name)) {
            Some(key) if workloads[key].has_function() => {
                workloads[key].last_router_use = Some(cx.env.now);
                workloads[key].scaler.on_new_client();
                workloads.on_demand(&mut cx.env, key, None);
            }
            _ => unknown += 1,
        }
    }
    if unknown == 0 {
        return Answer::Done;
    }
    let message = format!("{unknown} of {} addresses belong to no function", addresses.len());
    Answer::Failed(readiness(cx).err().unwrap_or_else(|| Cause::new(Reason::NotFound, message)))
}

pub(super) fn describe(cx: &Context, workloads: &Workloads, function: &ObjectName) -> Answer {
    if let Err(cause) =
        check_name(cx, function).and_then(|()| check_listed(cx, &function.namespace))
    {
        return Answer::Failed(cause);
    }
    match workloads.of_function(function).and_then(|key| report(&workloads[key], cx)) {
        Some(report) => Answer::Function(report.into()),
        None => {
            Answer::Failed(not_found(function, "does not exist, or is not a container function"))
        }
    }
}

pub(super) fn sleep(cx: &mut Context, workloads: &mut Workloads, function: &ObjectName) -> Answer {
    if let Some(key) = workloads.of_function(function) {
        let workload = workloads.change(key);
        let asked = match workload.resources.policy().min_scale {
            0 => workload.directives.ask_to_sleep(cx, function, &mut workload.scaler),
            _ => Err(Cause::new(
                Reason::Conflict,
                "it must stay awake, because its MinScale is above 0",
            )),
        };
        if let Err(cause) = asked {
            return Answer::Failed(cause);
        }
    }
    describe(cx, workloads, function)
}

pub(super) fn list(
    cx: &Context,
    workloads: &Workloads,
    namespace: Option<Name>,
    after: Option<ObjectName>,
    limit: usize,
) -> Answer {
    if let Some(unwatched) = namespace.as_ref().filter(|it| !cx.watches_functions(it)) {
        return Answer::Failed(cx.unwatched(unwatched));
    }
    if let Err(cause) =
        readiness(cx).and_then(|()| namespace.iter().try_for_each(|it| check_listed(cx, it)))
    {
        return Answer::Failed(cause);
    }
    let start = after.max(namespace.clone().map(|namespace| ObjectName::new(namespace, "")));
    let in_namespace =
        |name: &ObjectName| namespace.as_ref().is_none_or(|namespace| name.namespace == *namespace);
    let mut rest = workloads.functions_after(start).take_while(|(name, _)| in_namespace(name));
    let page: Vec<_> = rest.by_ref().take(limit).collect();
    Answer::Functions(FunctionPage {
        next: rest.next().and(page.last()).map(|&(name, _)| name.clone()),
        items: page.into_iter().filter_map(|(_, workload)| report(workload, cx)).collect(),
    })
}

/// Refuses a name that no function here could have, before it reaches a URL or a message.
pub(super) fn check_name(cx: &Context, function: &ObjectName) -> Result<(), Cause> {
    if !is_dns_label(&function.namespace) || !is_dns_subdomain(&function.name) {
        Err(Cause::new(
            Reason::BadCall,
            "the function's namespace or name is not a valid Kubernetes name",
        ))
    } else if !cx.watches_functions(&function.namespace) {
        let doubt = cx.namespaces.why_unwatched(&cx.kube, &function.namespace);
        Err(doubt
            .unwrap_or_else(|| not_found(function, "is in a namespace that ebb does not watch")))
    } else {
        Ok(())
    }
}

pub(super) fn check_listed(cx: &Context, namespace: &Name) -> Result<(), Cause> {
    unlisted(cx, namespace).map_or(Ok(()), |unlisted| Err(unlisted.cause()))
}

pub(super) fn not_found(function: &ObjectName, why: &str) -> Cause {
    Cause::new(Reason::NotFound, format!("Function {function} {why}"))
}

/// Why the functions of a namespace cannot be served yet.
#[derive(PartialEq)]
enum Unlisted<'a> {
    Listing,
    Failed(&'a str),
}

impl Unlisted<'_> {
    fn cause(&self) -> Cause {
        match self {
            Self::Listing => Cause::still_listing(),
            Self::Failed(error) => Cause::new(Reason::Unavailable, error),
        }
    }
}

fn unlisted<'a>(cx: &'a Context, namespace: &Name) -> Option<Unlisted<'a>> {
    let of_objects = cx.config.workload_namespace(namespace);
    let watches = [
        (Kind::Function, namespace),
        (Kind::Service, of_objects),
        (Kind::Deployment, of_objects),
        (Kind::Pod, of_objects),
    ];
    let mut unlisted = watches
        .into_iter()
        .filter(|(kind, at)| cx.kube.freshness(*kind, at) == Freshness::Unlisted)
        .peekable();
    unlisted.peek()?;
    Some(
        unlisted
            .find_map(|(kind, at)| cx.kube.error(kind, at))
            .map_or(Unlisted::Listing, Unlisted::Failed),
    )
}

//! Calls that are answered at once.

use std::ops::Bound;

use super::callers::{check_name, not_found};
use super::{Functions, identity};
use crate::api::{Kind, Name, ObjectName};
use crate::cluster::Sight;
use crate::context::Context;
use crate::{Answer, Cause, FunctionPage, Reason};

impl Functions {
    /// Ready once every namespace has been listed or has failed, and at least one has been listed:
    /// one forbidden namespace must not take the others out of service.
    pub(crate) fn readiness(cx: &Context) -> Result<(), Cause> {
        let everywhere = [Name::default()].into();
        let homes = cx.config.namespaces.as_ref().unwrap_or(&everywhere);
        let gaps: Vec<_> = homes.iter().filter_map(|home| gap(cx, home)).collect();
        match gaps.first() {
            Some(&first) if gaps.len() == homes.len() || gaps.contains(&None) => {
                Err(unlisted(first))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn tap(&mut self, cx: &mut Context, addresses: &[Name]) -> Answer {
        let mut unknown = 0;
        for address in addresses {
            let key = identity::workload_at(address)
                .and_then(|name| self.by_workload.get(&name).copied());
            match key.and_then(|key| Some((key, self.workloads.get_mut(key)?))) {
                Some((key, workload)) if workload.function.is_some() => {
                    workload.traffic.last_router_use = Some(cx.env.now);
                    if workload.on_use(&mut cx.env, None) {
                        self.marked.insert(key);
                    }
                }
                _ => unknown += 1,
            }
        }
        if unknown == 0 {
            return Answer::Done;
        }
        let message = format!("{unknown} of {} addresses belong to no function", addresses.len());
        Answer::Failed(
            Self::readiness(cx).err().unwrap_or_else(|| Cause::new(Reason::NotFound, message)),
        )
    }

    pub(crate) fn describe(&self, cx: &Context, function: &ObjectName) -> Answer {
        let report = check_name(cx, function).and_then(|()| match gap(cx, &function.namespace) {
            Some(trouble) => Err(unlisted(trouble)),
            None => (self
                .by_function
                .get(function)
                .and_then(|&key| self.workloads.get(key)?.report(cx)))
            .ok_or_else(|| not_found(function, "does not exist, or is not a container function")),
        });
        report.map_or_else(Answer::Failed, |report| Answer::Function(report.into()))
    }

    pub(crate) fn list(
        &self,
        cx: &Context,
        namespace: Option<Name>,
        after: Option<ObjectName>,
        limit: usize,
    ) -> Answer {
        if namespace.as_ref().is_some_and(|namespace| !cx.config.watches(namespace)) {
            return Answer::Failed(Cause::new(
                Reason::NotFound,
                "ebb does not watch that namespace",
            ));
        }
        if let Some(cause) =
            Self::readiness(cx).err().or_else(|| gap(cx, namespace.as_ref()?).map(unlisted))
        {
            return Answer::Failed(cause);
        }
        let start = after.max(namespace.clone().map(|namespace| ObjectName::new(namespace, "")));
        let mut rest = (self
            .by_function
            .range((start.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)))
        .take_while(|(name, _)| {
            namespace.as_ref().is_none_or(|namespace| name.namespace == *namespace)
        });
        let page: Vec<_> = rest.by_ref().take(limit).collect();
        Answer::Functions(FunctionPage {
            next: rest.next().and(page.last()).map(|&(name, _)| name.clone()),
            items: page
                .into_iter()
                .filter_map(|(_, &key)| self.workloads.get(key)?.report(cx))
                .collect(),
        })
    }
}

/// Present if the functions of a namespace cannot be served yet, with the trouble if there is any.
pub(super) fn gap<'a>(cx: &'a Context, home: &Name) -> Option<Option<&'a str>> {
    let here = cx.config.workload_namespace(home);
    let feeds = [
        (Kind::Function, home),
        (Kind::Service, here),
        (Kind::Deployment, here),
        (Kind::Pod, here),
    ];
    let mut blind = feeds
        .into_iter()
        .filter(|(kind, at)| cx.cluster.sight(*kind, at) == Sight::Blind)
        .peekable();
    blind.peek()?;
    Some(blind.find_map(|(kind, at)| cx.cluster.trouble(kind, at)))
}

pub(super) fn unlisted(trouble: Option<&str>) -> Cause {
    Cause::new(Reason::Unavailable, trouble.unwrap_or("ebb is still listing the cluster"))
}

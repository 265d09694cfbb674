//! A whole application in a namespace: nginx, an API, a worker with a connection pool, PostgreSQL and a CronJob.

use super::programs::{self, sql};
use super::{Ebb, Load, Reply, Shell, Site, pause, request, until};

/// What a visitor gets once every part of it has answered.
pub(crate) const PAGE: &str = "1000 orders";

pub(crate) struct Shop {
    pub(crate) ebb: Ebb,
    pub(crate) site: Site,
    pub(crate) url: String,
}

impl Shop {
    /// It runs, and ebb does not manage it yet.
    pub(crate) fn open(site: Site) -> Self {
        programs::deploy(&site, include_str!("shop.yaml"));
        let ebb = site.start_with_services(&[("EBB_PROXY_LAG", "2s")]);
        let shop = Self { url: format!("http://{}/", site.host("web")), site, ebb };
        let orders = "create table orders as select generate_series(1, 1000)";
        until("PostgreSQL", || sql(&shop.site, orders).is_some());
        let pool = "select count(*) from pg_stat_activity where application_name = 'worker'";
        until("the worker's connection", || sql(&shop.site, pool).is_some_and(|it| it == "1"));
        until("the shop", || shop.call().body.contains(PAGE));
        shop
    }

    /// Returns what `ebb manage` has printed.
    pub(crate) fn manage(&self) -> String {
        let flags = "--idle 3s --ignore path=/healthz --waiting-page";
        let line = format!("manage namespace/{} {flags}", self.site.namespace);
        Shell(&self.site, &self.ebb).run(&line, 0, "Group")
    }

    /// Starts a monitor that polls the web every two seconds.
    pub(crate) fn monitor(&self) -> Load {
        let url = format!("{}healthz", self.url);
        Load::start(1, move |_, _| {
            pause(2);
            request("GET", &url, &[], "")
        })
    }

    pub(crate) fn call(&self) -> Reply {
        request("GET", &self.url, &[], "")
    }

    pub(crate) fn await_sleep(&self) {
        until("the whole shop to sleep", || self.site.pods().is_empty());
    }
}

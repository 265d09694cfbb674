//! Listens on the ports that the core gives to managed Services. A connection to an HTTP port is served
//! by a [`Gateway`], and any other is [relayed](relay) byte for byte.

mod relay;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use ebb_core::api::ObjectName;
use ebb_core::{Command, Input};
use smol::future::{FutureExt, poll_fn};
use smol::{LocalExecutor, Task, Timer};

use super::driver::Driver;
use super::gateway::{Gateway, Options, ServicePort, WaitingPage};
use super::listener::{Listener, ListenerContext, Slot, Slots};
use crate::net::socket::Sockets;
use crate::telemetry::{GatewayMetrics, Metrics};

/// An idle HTTP connection is kept for longer than load balancers keep theirs, so that it is they who close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(620);

pub(super) struct Services {
    driver: Rc<Driver>,
    addresses: Vec<IpAddr>,
    /// All ports share one limit on connections.
    slots: Rc<Slots>,
    ports: RefCell<HashMap<u16, OpenPort>>,
    gateway: Rc<Gateway>,
    metrics: GatewayMetrics,
    executor: Rc<LocalExecutor<'static>>,
    sockets: Sockets,
}

/// Dropping it closes the port.
struct OpenPort {
    is_http: Rc<Cell<bool>>,
    _accepting: Vec<Task<()>>,
}

impl Services {
    pub(super) fn start(
        driver: &Rc<Driver>,
        addresses: Vec<IpAddr>,
        connections_max: usize,
        waiting_page: WaitingPage,
        metrics: &Metrics,
        (executor, sockets): (Rc<LocalExecutor<'static>>, Sockets),
    ) -> Result<Rc<Self>> {
        for &address in &addresses {
            TcpListener::bind((address, 0))
                .with_context(|| format!("cannot listen on {address} for Services; name this process's own address with --service-ip"))?;
        }
        let metrics = metrics.services.clone();
        let options = Options {
            addressing: None,
            behind_proxy: false,
            idle_timeout: IDLE_TIMEOUT,
            pool_size: connections_max,
            waiting_page,
        };
        let gateway = Gateway::new(
            driver.clone(),
            options,
            metrics.clone(),
            (executor.clone(), sockets.clone()),
        );
        let services = Rc::new(Self {
            driver: driver.clone(),
            addresses,
            slots: Slots::new(connections_max),
            ports: RefCell::default(),
            gateway: gateway.into(),
            metrics,
            executor,
            sockets,
        });
        let performer = services.clone();
        driver.delegate_ports(move |command| performer.perform(command));
        Ok(services)
    }

    /// Closes every port, and waits until their connections have finished.
    pub(super) async fn close(&self) {
        drop(self.ports.take());
        self.slots.emptied().await;
    }

    fn perform(self: &Rc<Self>, command: Command) {
        match command {
            Command::Listen { port, service, http } => {
                let error = self.listen(port, &service, http).err().map(|error| error.to_string());
                let driver = self.driver.clone();
                self.executor
                    .spawn(async move { driver.handle(Input::Listening { port, error }) })
                    .detach();
            }
            Command::StopListening(port) => drop(self.ports.borrow_mut().remove(&port)),
            _ => {}
        }
    }

    fn listen(
        self: &Rc<Self>,
        number: u16,
        service: &ObjectName,
        http: bool,
    ) -> std::io::Result<()> {
        if let Some(open) = self.ports.borrow().get(&number) {
            open.is_http.set(http);
            return Ok(());
        }
        let bind =
            |&address: &IpAddr| Listener::sharing((address, number).into(), self.slots.clone());
        let listeners: Vec<_> = self.addresses.iter().map(bind).collect::<Result<_, _>>()?;
        let service =
            ObjectName::new(service.namespace.clone(), format!("service/{}", service.name));
        self.metrics.begin(&service);
        let port = Rc::new(ServicePort { number, service });
        let is_http = Rc::new(Cell::new(http));
        let accept = |listener| {
            self.executor.spawn(self.clone().accept(listener, port.clone(), is_http.clone()))
        };
        let _accepting = listeners.into_iter().map(accept).collect();
        self.ports.borrow_mut().insert(number, OpenPort { is_http, _accepting });
        Ok(())
    }

    async fn accept(
        self: Rc<Self>,
        listener: Listener,
        port: Rc<ServicePort>,
        is_http: Rc<Cell<bool>>,
    ) {
        let around = ListenerContext {
            executor: &self.executor,
            sockets: &self.sockets,
            metrics: &self.metrics.overload,
            on_overload: &|| {},
        };
        listener.watch_peers();
        match listener
            .serve(around, |slot, peer| {
                self.clone().converse(slot, peer, port.clone(), is_http.get())
            })
            .await {}
    }

    async fn converse(
        self: Rc<Self>,
        slot: Rc<Slot>,
        peer: SocketAddr,
        port: Rc<ServicePort>,
        is_http: bool,
    ) {
        if is_http {
            let first_byte = async { poll_fn(|cx| slot.socket().poll_peek(cx)).await.ok()? };
            let given_up = async {
                slot.dismissed().or(async { _ = Timer::after(IDLE_TIMEOUT).await }).await;
                None
            };
            match first_byte.or(given_up).await {
                None => return,
                // Ports that are called `http` and carry TLS are common, and TLS begins with no letter.
                Some(byte) if !byte.is_ascii_alphabetic() => {}
                Some(_) => {
                    return Box::pin(self.gateway.clone().converse(slot, peer, Some(port))).await;
                }
            }
        }
        self.relay(&slot, peer, &port).await;
    }
}

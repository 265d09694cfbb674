//! `ebb lease hold`: ties a lease to the life of a command.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_signal::{Signal, Signals};
use rustix::process::{Pid, kill_process};
use smol::Timer;
use smol::future::FutureExt;
use smol::process::{Child, Command};
use smol::stream::StreamExt;

use super::Wanted;
use crate::cli::client::Client;

const RETRY: Duration = Duration::from_millis(250);
/// Between SIGTERM and SIGKILL, for a command whose lease is lost.
const STOP_GRACE: Duration = Duration::from_secs(10);

pub(super) fn run(client: &Client, wanted: &Wanted, command: &[OsString]) -> Result<ExitCode> {
    let mut signals = Signals::new([Signal::Term, Signal::Int, Signal::Hup])?;
    let term = Duration::from_secs(
        wanted.create(client)?["ttlSeconds"].as_u64().context("that server is not an ebb")?,
    );
    let result = smol::block_on(async {
        let spawned =
            Command::new(&command[0]).args(&command[1..]).env("EBB_LEASE", &wanted.id).spawn();
        let mut child = spawned.with_context(|| format!("cannot run {}", command[0].display()))?;
        let pid =
            Pid::from_raw(child.id().cast_signed()).context("the command has no process id")?;
        let relay = async {
            while let Some(Ok(signal)) = signals.next().await {
                _ = rustix::process::Signal::from_named_raw(signal as i32)
                    .map(|signal| kill_process(pid, signal));
            }
            std::future::pending().await
        };
        let lost = async {
            renew_until_lost(client, &wanted.id, term).await;
            None
        };
        match async { Some(child.status().await) }.or(lost).or(relay).await {
            Some(status) => Ok(Some(status?)),
            None => stop(&mut child, pid).await.map(|()| None),
        }
    });
    let Some(status) = result.transpose() else {
        bail!("lease {} was lost, so the command was stopped", wanted.id)
    };
    if let Err(error) = super::end(client, &wanted.id, false) {
        eprintln!("warning: lease {} is left to expire: {error:#}", wanted.id);
    }
    let status = status?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}

/// The lease is lost only when ebb says that it has ended. Any other failure is retried, because an
/// outage of ebb does not count against the lease.
async fn renew_until_lost(client: &Client, id: &str, term: Duration) {
    let mut failing = false;
    loop {
        Timer::after(if failing { RETRY } else { term / 3 }).await;
        let client = client.clone();
        let lease = id.to_owned();
        let renewal = match smol::unblock(move || super::renew(&client, &lease)).await {
            Ok(reply) if reply.status == 404 => return,
            other => other.and_then(|reply| reply.success()),
        };
        if let (Err(error), false) = (&renewal, failing) {
            eprintln!("warning: cannot renew lease {id}, and will keep trying: {error:#}");
        }
        failing = renewal.is_err();
    }
}

async fn stop(child: &mut Child, pid: Pid) -> Result<()> {
    kill_process(pid, rustix::process::Signal::TERM)?;
    let ended = async { child.status().await.is_ok() }.or(async {
        Timer::after(STOP_GRACE).await;
        false
    });
    if !ended.await {
        child.kill()?;
        child.status().await?;
    }
    Ok(())
}

//! Holds the callers who wait for a Pat's pods. The message of each failure begins with the words
//! that openYuanrong's own manager uses for it.

use std::time::Duration;

use super::pat::{Caller, Pat, RESERVED};
use super::{Pats, request};
use crate::api::{Kind, Name};
use crate::base::{Key, Timer};
use crate::context::Context;
use crate::kube::Freshness;
use crate::{Answer, CallId, Cause, Reason};

/// openYuanrong's scheduler waits for 30 s, and should hear the cause.
const PATIENCE: Duration = Duration::from_secs(29);
const CALLERS_MAX: usize = 10_000;

impl Pats {
    pub(crate) fn on_call(
        &mut self,
        cx: &mut Context,
        call: CallId,
        request: &str,
        trace: Option<Name>,
    ) {
        let cause = match request::read(request) {
            Err(why) => Cause::new(Reason::BadCall, format!("requestData format error: {why}")),
            Ok(_) if self.callers.len() >= CALLERS_MAX => {
                Cause::new(Reason::Overloaded, "too many callers are waiting for Pats")
            }
            Ok((name, network)) => {
                let key = self.key_of(&name);
                self.change(key).on_caller(cx.env.now, call, Caller { network, trace });
                self.callers.insert(call, key);
                return cx.env.timers.set(Timer::PatCaller(call), Some(cx.env.now + PATIENCE));
            }
        };
        cx.env.answer(call, Answer::Failed(cause));
    }

    pub(crate) fn hang_up(&mut self, cx: &mut Context, call: CallId) {
        let now = cx.env.now;
        // Whether it was given pods or is about to ask again, they are wanted.
        if let Some(pat) = self.forget(cx, call) {
            pat.reserve(now, RESERVED);
        }
    }

    pub(super) fn time_out(&mut self, cx: &mut Context, call: CallId) {
        let Some(pat) = self.callers.get(&call).and_then(|&key| self.pats.get(key)) else { return };
        let why = match &pat.observed {
            _ if cx.env.now >= cx.leases_known_until => "ebb has lost etcd, or the lead",
            Some(observed) if observed.deleting => "it is still being deleted",
            Some(observed) if observed.is_short() && observed.usable().next().is_none() => {
                "none of its pods is Active yet; check the Pat operator"
            }
            _ => cx.kube.error(Kind::Pat, "").unwrap_or("the API server has not confirmed a write"),
        };
        let message = format!("query pat pod info failed: Pat {}: {why}", pat.name);
        self.answer(cx, call, Answer::Failed(Cause::new(Reason::StartTimedOut, message)));
    }

    pub(crate) fn fail_callers(&mut self, cx: &mut Context, cause: &Cause) {
        while let Some((&call, _)) = self.callers.first_key_value() {
            self.answer(cx, call, Answer::Failed(cause.clone()));
        }
    }

    /// Answers the callers whose answer is known. If there is a `refusal`, all of them get it.
    pub(super) fn answer_callers(&mut self, cx: &mut Context, key: Key, refusal: Option<String>) {
        let Some(pat) = self.pats.get(key).filter(|pat| !pat.callers.is_empty()) else { return };
        let common = match refusal {
            Some(message) => Some(Answer::Failed(Cause::new(Reason::RequestRefused, message))),
            None => self.common_answer(cx, pat),
        };
        let answer = |(&call, caller): (_, &Caller)| {
            let existing = pat.observed.as_ref().filter(|observed| !observed.deleting);
            let conflict =
                existing.and_then(|it| it.network.difference(&caller.network)).map(|field| {
                    let message = format!(
                        "pat cr create failed: Pat {} exists with another {field}",
                        pat.name
                    );
                    Answer::Failed(Cause::new(Reason::Conflict, message))
                });
            Some((call, conflict.or_else(|| common.clone())?))
        };
        for (call, answer) in pat.callers.iter().filter_map(answer).collect::<Vec<_>>() {
            self.answer(cx, call, answer);
        }
    }

    fn common_answer(&self, cx: &Context, pat: &Pat) -> Option<Answer> {
        let failed = |reason, why: &str| {
            Answer::Failed(Cause::new(reason, format!("query pat pod info failed: {why}")))
        };
        if cx.kube.freshness(Kind::Pat, "") == Freshness::Unlisted {
            return cx.kube.error(Kind::Pat, "").map(|why| failed(Reason::RequestRefused, why));
        } else if pat.undecodable {
            return Some(failed(
                Reason::Undecodable,
                &format!("Pat {} has a field of the wrong type", pat.name),
            ));
        }
        let observed =
            pat.observed.as_ref().filter(|observed| observed.usable().next().is_some())?;
        let settled = pat.is_settled(self.serving_since(cx)?);
        settled.then(|| Answer::PatPods(observed.reply(&pat.name.namespace)))
    }

    fn forget(&mut self, cx: &mut Context, call: CallId) -> Option<&mut Pat> {
        let key = self.callers.remove(&call)?;
        cx.env.timers.set(Timer::PatCaller(call), None);
        let pat = self.change(key);
        pat.callers.remove(&call);
        Some(pat)
    }

    fn answer(&mut self, cx: &mut Context, call: CallId, answer: Answer) {
        match &answer {
            // It wanted another network, so it is no use of this Pat.
            Answer::Failed(cause) if cause.reason == Reason::Conflict => _ = self.forget(cx, call),
            _ => self.hang_up(cx, call),
        }
        cx.env.answer(call, answer);
    }
}

//! The steps of worlds with leases, and with openYuanrong.

use serde_json::{Value, json};

use super::{Dice, Maker};
use crate::scenario::{Scenario, Span};

/// Each list begins with so many kinds of traffic, which are never switched off.
pub(super) type Makers = (usize, &'static [Maker]);

const LEASES: Makers = (
    3,
    &[
        |d| json!({"hold": {"lease": d.lease(), "term": d.pick(["1s", "5s", "30s", "120s"]), "for": d.span(300), "ends": d.random.bool()}}),
        |d| json!({"hold": {"lease": d.lease(), "term": d.pick(["3s", "20s"]), "for": d.span(40)}}),
        |d| json!({"patch": {"name": d.function(), "merge": {"metadata": {"labels": {"ebb/lease": d.lease()}}}}}),
        |d| json!({"endLease": d.lease()}),
        |d| json!({"etcd": {"fault": d.pick(["outage", "delay", "lostReply", "lateWrite"]), "for": d.span(100), "percent": d.pick([None, Some(50)])}}),
        |d| json!({"rival": d.span(400)}),
        |d| json!({"pause": d.span(15)}),
        |d| json!({"crash": {"down": d.span(3)}, "every": d.pick([None, Some("9s")])}),
        |d| json!({"cutClients": d.span(60)}),
        |d| json!({"overload": d.span(60)}),
    ],
);

const JOBS: Makers = (
    1,
    &[
        |d| json!({"job": {"id": d.job(), "for": d.span(1200), "ends": d.random.u8(..3) == 0, "skew": d.pick([0, 0, -400, 86_400])}}),
        |d| json!({"event": {"type": d.pick(["KeepAlive", "DelLease", "NewLease", "Other"]), "id": d.job(), "key": d.pick([None, None, Some("j1")]), "skew": d.pick([0, -300])}}),
        |d| json!({"manager": d.span(700)}),
        |d| json!({"frontend": {"for": d.span(200), "hangs": d.random.bool()}}),
        |d| json!({"etcd": {"fault": d.pick(["silentWatch", "silentWatch", "outage"]), "for": d.span(500)}}),
        |d| json!({"compact": d.span(20)}),
        |d| json!({"cutClients": d.span(400)}),
    ],
);

const PATS: Makers = (
    2,
    &[
        |d| json!({"instance": {"subnet": d.subnet(), "for": d.span(900), "listedAfter": d.span(240), "narrowsAfter": d.pick([None, Some("30s")]), "finalStatus": d.pick([None, Some(8), Some(-1)])}}),
        |d| json!({"instance": {"subnet": d.subnet(), "for": d.span(20), "role": d.pick(["", "", "", "", "other"])}}),
        |d| json!({"stallOperator": {"for": d.span(900), "but": d.pick([0, 1])}}),
        |d| json!({"api": {"fault": d.pick(["lateWrite", "lostReply", "delay"]), "for": d.span(600), "only": "pats", "percent": 50}}),
        |d| json!({"stallWatch": {"kind": "Pat", "for": d.span(700)}}),
        |d| json!({"patch": {"kind": "Pat", "name": format!("pat-{}-e3b0c442", d.subnet()), "merge": {"spec": {"require_count": 3}}}}),
        |d| json!({"delete": {"kind": "Pat", "name": format!("pat-{}-e3b0c442", d.subnet()), "lingers": d.pick(["0s", "20s"])}}),
        |d| json!({"etcd": {"fault": "silentWatch", "for": d.span(500)}}),
        |d| json!({"compact": d.span(20)}),
    ],
);

impl Dice {
    pub(super) fn leases(&mut self, scenario: &mut Scenario, storm: u64) -> Vec<Value> {
        scenario.ebb.leases = true;
        scenario.ebb.silence_grace = Some(Span::seconds(self.pick([0, 120])));
        let mut steps = Vec::new();
        if self.random.u8(..5) == 0 {
            steps.push(json!({"hold": {"lease": "crowd", "clients": 22, "term": "30s", "for": self.span(storm)}}));
        }
        steps.extend(self.scatter(LEASES, storm));
        steps
    }

    /// Takes etcd back once. Half the time the backup has the end of a lease that is then created again.
    pub(super) fn restore(&mut self, scenario: &Scenario, storm: u64) -> Vec<Value> {
        if scenario.ebb.yuanrong || scenario.ebb.pats || self.random.u8(..3) == 0 {
            return Vec::new();
        }
        let restore = json!({"after": self.span(100), "empty": self.random.u8(..4) == 0});
        if self.random.bool() {
            return vec![json!({"at": self.span(storm), "restoreEtcd": restore})];
        }
        let label = json!({"metadata": {"labels": {"ebb/lease": "again"}}});
        vec![
            json!({"at": "5s", "hold": {"lease": "again", "term": "5s", "for": "1s", "ends": true}}),
            json!({"at": "15s", "restoreEtcd": restore}),
            json!({"at": "16s", "hold": {"lease": "again", "term": "20s", "for": "200s"}}),
            json!({"at": "17s", "patch": {"name": self.function(), "merge": label}}),
        ]
    }

    /// Terms and a Pat's waits are minutes long, so the storm is made longer.
    pub(super) fn yuanrong(&mut self, scenario: &mut Scenario) -> Vec<Value> {
        let (jobs, pats) =
            self.pick([(false, false), (false, false), (true, false), (false, true), (true, true)]);
        if !jobs && !pats {
            return Vec::new();
        }
        scenario.ebb.yuanrong = jobs;
        scenario.ebb.pats = pats;
        scenario.ebb.az_prefix = self.pick([None, Some("az1".into())]);
        let storm = self.random.u64(900..2400);
        scenario.duration = Span::seconds(storm);
        let mut steps = Vec::new();
        if jobs {
            steps.extend(self.scatter(JOBS, storm));
            steps.extend(self.job_race());
        }
        if pats {
            steps.extend(self.scatter(PATS, storm));
            steps.extend(self.pat_race());
        }
        steps
    }

    /// Hides an event behind a silent watch just when it matters, or fails the read of the state.
    fn job_race(&mut self) -> Vec<Value> {
        let event = |at, kind| json!({"at": at, "event": {"type": kind, "id": "raced"}});
        let silence = |at| json!({"at": at, "etcd": {"fault": "silentWatch", "for": "10s"}});
        self.pick([
            vec![event("5s", "NewLease"), silence("296s"), event("297s", "KeepAlive")],
            vec![
                silence("5s"),
                event("6s", "DelLease"),
                json!({"at": "7s", "hold": {"lease": "raced", "for": "1s"}}),
            ],
            vec![
                json!({"at": "1s", "manager": "50s"}),
                event("5s", "NewLease"),
                json!({"at": "51s", "etcd": {"fault": "lostReply", "for": "100ms"}}),
            ],
        ])
    }

    /// Aims a request and faults at the instant at which a Pat's only reservation ends.
    fn pat_race(&mut self) -> Vec<Value> {
        let at = |millis: u64| Span(std::time::Duration::from_millis(millis));
        let instance = json!({"subnet": "raced", "for": "1s", "listedAfter": "100s"});
        let sheds = 320_000;
        let within = self.pick([20, 20, 30_000]);
        let fault = self.pick(["lateWrite", "lostReply", "lateReply"]);
        let mut steps = vec![
            json!({"at": "5s", "instance": instance}),
            json!({"at": "20s", "instance": instance}),
            json!({"at": at(sheds + self.random.u64(..within)), "instance": instance}),
        ];
        for step in [
            json!({"at": at(sheds - 500), "api": {"fault": fault, "for": "600ms", "only": "patch pats"}}),
            json!({"at": at(sheds - 500), "crash": {"down": "100ms", "afterWrites": 1}}),
        ] {
            steps.extend(self.random.bool().then_some(step));
        }
        steps
    }

    pub(super) fn scatter(&mut self, (traffic, makers): Makers, storm: u64) -> Vec<Value> {
        let mut steps = Vec::new();
        for (index, maker) in makers.iter().enumerate() {
            for _ in 0..if index < traffic { self.pick([2, 5]) } else { self.pick([0, 1, 3]) } {
                let mut step = maker(self);
                step["at"] = json!(self.span(storm));
                steps.push(step);
            }
        }
        steps
    }

    pub(super) fn lease(&mut self) -> &'static str {
        self.pick(["x", "y", "z"])
    }

    /// One is also a lease that is called for directly, and that Functions name.
    fn job(&mut self) -> &'static str {
        self.pick(["j1", "j2", "j3", "j4", "z"])
    }

    fn subnet(&mut self) -> &'static str {
        self.pick(["s1", "s2"])
    }
}

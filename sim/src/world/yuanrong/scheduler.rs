//! openYuanrong's scheduler, which asks for a Pat's pods before each instance that needs them.

use ebb_core::{Answer, Call};
use serde_json::{Value, json};

use super::record_instance;
use crate::model::fact::Fact;
use crate::scenario::Instance;
use crate::world::ebb::Process;
use crate::world::{Caller, Context, Etcd};

const FUNCTION: &str = "0-system-faasExecutorGo1.x";

#[derive(Default)]
pub(in crate::world) struct Scheduler {
    instances: Vec<(Instance, Vec<String>)>,
}

pub(in crate::world) enum Event {
    Start(usize),
    Narrow(usize),
    Exit(usize),
}

impl Scheduler {
    pub(in crate::world) fn schedule(
        &mut self,
        cx: &mut Context<'_>,
        process: &mut Process,
        instance: &Instance,
    ) {
        let request =
            json!({"namespace": "default", "subnetID": instance.subnet, "xrole": instance.role});
        let caller = Caller::Scheduler(self.instances.len());
        self.instances.push((instance.clone(), Vec::new()));
        process.call(cx, Call::Pat { request: request.to_string(), trace: None }, caller);
    }

    pub(in crate::world) fn on_answer(
        &mut self,
        cx: &mut Context<'_>,
        number: usize,
        answer: Option<Answer>,
    ) {
        let Some(Answer::PatPods(reply)) = answer else { return };
        let (instance, pods) = &mut self.instances[number];
        *pods = crate::model::fact::handed_out(&reply);
        let delay = instance.listed_after.0;
        cx.after(delay, Event::Start(number));
    }

    pub(in crate::world) fn on_event(
        &mut self,
        cx: &mut Context<'_>,
        etcd: &mut Etcd,
        event: Event,
    ) {
        let (Event::Start(number) | Event::Narrow(number) | Event::Exit(number)) = event;
        let instance = self.instances[number].0.clone();
        let life = cx.scenario_time_left();
        let life = life.min(instance.r#for.0);
        let mut pods = self.instances[number].1.clone();
        match event {
            Event::Start(_) => {
                if let Some(delay) = instance.narrows_after.filter(|delay| delay.0 < life) {
                    cx.after(delay.0, Event::Narrow(number));
                }
                cx.after(life, Event::Exit(number));
            }
            Event::Narrow(_) => pods.truncate(1),
            Event::Exit(_) => {}
        }
        let exits = matches!(event, Event::Exit(_));
        cx.observe(Fact::Instance { number, pods: if exits { &[] } else { &pods } });
        let named: Value =
            pods.iter().map(|pod| json!({"namespace": "default", "name": pod})).collect();
        let options =
            json!({"DELEGATE_NETWORK_CONFIG": json!({"patInstances": named}).to_string()});
        let status = if exits { instance.final_status } else { Some(3) };
        let record =
            status.map(|code| json!({"instanceStatus": {"code": code}, "createOptions": options}));
        record_instance(cx, etcd, FUNCTION, number, record);
    }
}

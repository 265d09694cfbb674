//! A queue of jobs that wait for the API budget. It orders them by priority, and then by arrival.

use std::collections::BTreeMap;

use super::Priority;

/// A job is in the queue at most once.
pub(crate) struct WorkQueue<Job> {
    jobs: BTreeMap<(Priority, u64), Job>,
    places: BTreeMap<Job, (Priority, u64)>,
    arrivals: u64,
}

impl<Job> Default for WorkQueue<Job> {
    fn default() -> Self {
        Self { jobs: BTreeMap::new(), places: BTreeMap::new(), arrivals: 0 }
    }
}

impl<Job: Clone + Ord> WorkQueue<Job> {
    /// A job that is queued at this priority already keeps its place.
    pub(crate) fn push(&mut self, job: Job, priority: Priority) {
        if self.places.get(&job).is_some_and(|&(queued_at, _)| queued_at == priority) {
            return;
        }
        self.remove(&job);
        self.arrivals += 1;
        self.places.insert(job.clone(), (priority, self.arrivals));
        self.jobs.insert((priority, self.arrivals), job);
    }

    pub(crate) fn remove(&mut self, job: &Job) {
        if let Some(place) = self.places.remove(job) {
            self.jobs.remove(&place);
        }
    }

    pub(crate) fn next_priority(&self) -> Option<Priority> {
        self.jobs.first_key_value().map(|(&(priority, _), _)| priority)
    }

    pub(crate) fn pop(&mut self) -> Option<Job> {
        let (_, job) = self.jobs.pop_first()?;
        self.places.remove(&job);
        Some(job)
    }
}

//! The sets whose tasks prefer places, such as those of many jobs over one cache.
//!
//! A review looks at all of them: it offers each the free cores and runs its locality wait. While
//! they are few, every poll is a review. When they are many, reviews are spaced out. In between, a
//! set that has declined the free cores is left out of the order until an executor turns up that it
//! has a task for.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rolag_protocol::{ExecutorId, TaskSetId};
use tokio::time::Instant;

use super::TaskScheduler;
use super::offer::Offer;
use super::topology::Place;

pub(super) struct PlacedSets {
    pub ids: BTreeSet<TaskSetId>,
    /// The most sets for which every poll is a review.
    pub few: usize,
    /// The executors that have gained a free core since the last review.
    pub freed: Vec<ExecutorId>,
    /// The sets that have declined since the last review, in the order in which they first did.
    declined: Vec<TaskSetId>,
    has_declined: BTreeSet<TaskSetId>,
    /// Those of them that are left out of the order now.
    left_out: BTreeSet<TaskSetId>,
    /// For each executor, how many of `declined` have proved to have no task for it.
    searched: BTreeMap<ExecutorId, usize>,
    /// Set by the first poll after a review, so that a slow review cannot use up the pause.
    next_review: Option<Instant>,
    /// Whether a set has come or gone since the last review.
    has_new_hints: bool,
    first_wait_ends: Option<Instant>,
}

impl PlacedSets {
    pub fn new() -> Self {
        Self {
            ids: BTreeSet::new(),
            few: FEW_SETS,
            freed: Vec::new(),
            declined: Vec::new(),
            has_declined: BTreeSet::new(),
            left_out: BTreeSet::new(),
            searched: BTreeMap::new(),
            next_review: None,
            has_new_hints: false,
            first_wait_ends: None,
        }
    }

    pub fn insert(&mut self, id: TaskSetId) {
        self.has_new_hints |= self.ids.insert(id);
    }

    pub fn remove(&mut self, id: TaskSetId) {
        self.has_new_hints |= self.ids.remove(&id);
        self.bring_back(id);
    }

    pub fn is_left_out(&self, id: TaskSetId) -> bool {
        self.left_out.contains(&id)
    }

    pub fn any_left_out(&self) -> bool {
        !self.left_out.is_empty()
    }

    /// Says whether the set was left out. It must then be [counted](TaskScheduler::count_set).
    pub fn bring_back(&mut self, id: TaskSetId) -> bool {
        self.left_out.remove(&id)
    }

    /// When a locality wait ends, or a review that is needed is due.
    pub fn next_deadline(&self) -> Option<Instant> {
        [self.first_wait_ends, self.next_review].into_iter().flatten().min()
    }
}

impl TaskScheduler {
    /// Puts the sets that may be able to use a core back in the order. After a review, for which it
    /// gives `true`, the poll must [run the clocks](Self::run_locality_clocks).
    pub(super) fn review_placed_sets(&mut self, now: Instant) -> bool {
        let placed = &mut self.placed;
        let known = placed.freed.len();
        placed.freed.append(&mut self.executors.freed);
        let sets = placed.ids.len();
        let due = placed.next_review.unwrap_or(now + PAUSE_FOR_EACH_SET * sets as u32);
        placed.next_review = (sets > placed.few && now < due).then_some(due);
        if placed.next_review.is_some() {
            let executors = placed.freed[known..].iter().chain(&self.progressing).copied();
            Vec::from_iter(executors).into_iter().for_each(|it| self.bring_back_a_set_for(it));
            return false;
        }
        if std::mem::take(&mut placed.has_new_hints) {
            self.supply.request_changed();
        }
        for id in &placed.ids {
            if let Some(locality) = self.task_sets.get_mut(id).and_then(|it| it.locality.as_mut()) {
                locality.catch_up(&placed.freed, &self.executors);
                locality.freed_seen = 0;
            }
        }
        placed.freed.clear();
        placed.searched.clear();
        placed.has_declined.clear();
        placed.left_out.clear();
        std::mem::take(&mut placed.declined).into_iter().for_each(|id| self.count_set(id, 0));
        true
    }

    /// Notes that a set has declined every free core.
    pub(super) fn leave_out(&mut self, id: TaskSetId) {
        let placed = &mut self.placed;
        if placed.ids.len() <= placed.few || !placed.ids.contains(&id) {
            return;
        }
        if placed.has_declined.insert(id) {
            placed.declined.push(id);
        }
        placed.left_out.insert(id);
        self.count_set(id, 0);
    }

    /// Puts the first set that has declined, and has a task for `executor`, back in the order.
    pub(super) fn bring_back_a_set_for(&mut self, executor: ExecutorId) {
        let placed = &mut self.placed;
        let slots = self.executors.get(executor).filter(|_| placed.any_left_out());
        let Some(slots) = slots else { return };
        let searched = placed.searched.entry(executor).or_default();
        while let Some(&id) = placed.declined.get(*searched) {
            if let Some(set) = self.task_sets.get_mut(&id) {
                set.catch_up(&placed.freed, &self.executors);
                let reach = set.reach(&self.limits.locality_waits, &self.executors);
                if set.has_a_task_for(executor, slots, reach) {
                    if placed.bring_back(id) {
                        self.count_set(id, 0);
                    }
                    return;
                }
            }
            *searched += 1;
        }
    }

    pub(super) fn run_locality_clocks(&mut self, now: Instant) {
        let (executors, waits) = (&self.executors, &self.limits.locality_waits);
        let reservation = self.gangs.reservation.as_ref().filter(|it| it.keeps_slots);
        let has_a_free_core = executors.counts().with_a_free_core > 0;
        let wait_ends = |id| {
            let set = self.task_sets.get_mut(id)?;
            let reservation = reservation.filter(|gang| !gang.yields_to(set));
            let offer = Offer { executors, needs: &set.needs, reservation, awaited: &[] };
            let idle_core = has_a_free_core
                && (offer.is_unrestricted()
                    || offer.free_at(Place::Anywhere, |_, _| true).is_some());
            let locality = set.locality.as_mut()?;
            let reach = locality.reach(waits, executors);
            locality.wait(idle_core, reach, waits, now)
        };
        self.placed.first_wait_ends = self.placed.ids.iter().filter_map(wait_ends).min();
    }

    /// The next poll is a review, in which the sets that have waited may reach further.
    pub(super) fn end_locality_waits(&mut self, now: Instant) {
        if self.placed.first_wait_ends.take_if(|end| *end <= now).is_none() {
            return;
        }
        self.placed.next_review = Some(now);
        for id in &self.placed.ids {
            if let Some(locality) = self.task_sets.get_mut(id).and_then(|it| it.locality.as_mut()) {
                locality.catch_up(&self.placed.freed, &self.executors);
                locality.end_wait(now, &self.limits.locality_waits, &self.executors);
            }
        }
    }
}

const FEW_SETS: usize = 32;
/// Many times what a review takes for each set, so that reviews are a small part of the driver's
/// time however many sets there are.
const PAUSE_FOR_EACH_SET: Duration = Duration::from_micros(50);

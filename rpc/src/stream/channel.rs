//! The queue between the two ends of a stream in one process.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use super::StreamError;

/// One end. Dropping it tells the other.
pub(super) struct Handle<T> {
    state: Arc<Mutex<State<T>>>,
    pub(super) is_receiver: bool,
    /// Set once this end has left in a message. Serializing cannot take a value from its owner, so
    /// this handle stays behind, and a [`successor`](Self::successor) takes its place.
    pub(super) has_left: Arc<AtomicBool>,
    pub(super) has_given_error: bool,
    /// It is locked only to be given back.
    taken: Mutex<Taken<T>>,
    /// The items that have been sent since the last that used up some of its task's turn.
    unpaid: u8,
}

/// What a receiver has taken from the queue and not yet given out: these items, then that run.
struct Taken<T> {
    items: VecDeque<T>,
    run: Option<Run<T>>,
}

/// Items from another process. Each call decodes the next few, or none at the end, or says why the
/// next cannot be. They need no lock, and mostly allocate what the few before have just freed.
pub(super) type Run<T> = Box<dyn FnMut(&mut VecDeque<T>) -> Result<(), String> + Send>;

struct State<T> {
    items: VecDeque<T>,
    /// They follow the items, since they come from the sender's successor.
    runs: VecDeque<Run<T>>,
    /// For the items and the runs together.
    capacity: usize,
    /// What the receiver gets after the last item.
    end: Option<Result<(), StreamError>>,
    /// What the sender gets from now on.
    refusal: Option<StreamError>,
    sender: Option<Waker>,
    receiver: Option<Waker>,
}

/// The sender, and then the receiver.
pub(super) fn new<T>() -> (Handle<T>, Handle<T>) {
    let (items, runs, end, refusal, sender, receiver) = Default::default();
    let state = State { items, runs, capacity: FIRST_CAPACITY, end, refusal, sender, receiver };
    let state = Arc::new(Mutex::new(state));
    (Handle::of(state.clone(), false), Handle::of(state, true))
}

impl<T> Handle<T> {
    fn of(state: Arc<Mutex<State<T>>>, is_receiver: bool) -> Self {
        let (has_left, taken) =
            (Arc::default(), Taken { items: VecDeque::new(), run: None }.into());
        Self { state, is_receiver, has_left, has_given_error: false, taken, unpaid: 0 }
    }

    /// What makes the handle that takes this one's place.
    pub(super) fn successor(&self) -> impl FnOnce() -> Self + use<T> {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        taken.items.drain(..).rev().for_each(|item| self.lock().items.push_front(item));
        taken.run.take().into_iter().for_each(|run| self.lock().runs.push_front(run));
        let (state, is_receiver, has_left) =
            (self.state.clone(), self.is_receiver, self.has_left.clone());
        move || {
            has_left.store(true, Ordering::Release);
            Self::of(state, is_receiver)
        }
    }

    /// Whether the next item should use up some of its task's turn. If each did, a loop of small
    /// ones would yield, and so be written, a few kilobytes at a time.
    #[inline]
    pub(super) fn owes_a_step(&mut self) -> bool {
        self.unpaid = (self.unpaid + 1) % ITEMS_PER_STEP;
        self.unpaid == 0
    }

    /// Takes `item` once there is room. With no item it only waits for that.
    #[inline(always)]
    pub(super) fn poll_push(
        &self,
        task: &Context<'_>,
        item: &mut Option<T>,
    ) -> Poll<Result<(), StreamError>> {
        let mut state = self.state()?;
        if let Some(refusal) = &state.refusal {
            return Poll::Ready(Err(refusal.clone()));
        } else if state.items.len() + state.runs.len() >= state.capacity {
            return wait(state, task, |state| &mut state.sender);
        }
        if let Some(item) = item.take() {
            state.items.push_back(item);
            wake(state, |state| state.receiver.take());
        }
        Poll::Ready(Ok(()))
    }

    /// Takes `run`, for which there was room.
    pub(super) fn push_run(&self, run: Run<T>) -> Result<(), StreamError> {
        let mut state = self.state()?;
        if let Some(refusal) = &state.refusal {
            return Err(refusal.clone());
        }
        state.runs.push_back(run);
        wake(state, |state| state.receiver.take());
        Ok(())
    }

    pub(super) fn poll_refusal(&self, task: &Context<'_>) -> Poll<StreamError> {
        match self.state() {
            Ok(state) => match &state.refusal {
                Some(refusal) => Poll::Ready(refusal.clone()),
                None => wait(state, task, |state| &mut state.sender),
            },
            Err(error) => Poll::Ready(error),
        }
    }

    #[inline(always)]
    pub(super) fn poll_pop(
        &mut self,
        task: &mut Context<'_>,
    ) -> Poll<Result<Option<T>, StreamError>> {
        // A stream that is always ready must not keep the thread from other tasks.
        let turn = ready!(tokio::task::coop::poll_proceed(task));
        if self.taken().items.is_empty() {
            ready!(self.poll_take_more(task));
        }
        turn.made_progress();
        if self.taken().items.is_empty() {
            return Poll::Ready(self.end().map(|()| None));
        }
        Poll::Ready(Ok(self.taken().items.pop_front()))
    }

    /// Takes one item of this process, a few of a run, or none at the end. It returns neither the
    /// item nor the error, since each `Result` on an item's way costs a copy.
    fn poll_take_more(&mut self, task: &Context<'_>) -> Poll<()> {
        loop {
            let Taken { items, run } = self.taken();
            if let Some(Err(reason)) = run.as_mut().map(|run| run(items)) {
                self.break_off(reason);
            }
            if !self.taken().items.is_empty() {
                return Poll::Ready(());
            }
            self.taken().run = None;
            let Ok(mut state) = self.state() else { return Poll::Ready(()) };
            let item = state.items.pop_front();
            let run = if item.is_none() { state.runs.pop_front() } else { None };
            if item.is_none() && run.is_none() {
                return match state.end {
                    Some(_) => Poll::Ready(()),
                    None => wait(state, task, |state| &mut state.receiver),
                };
            }
            wake(state, |state| state.sender.take());
            self.taken().items.extend(item);
            self.taken().run = run;
        }
    }

    /// What a receiver gets once it has no more items.
    #[cold]
    fn end(&self) -> Result<(), StreamError> {
        self.state()?.end.clone().unwrap_or(Err(StreamError::Dropped))
    }

    /// Moves the next item to `items`, and all that are queued behind it. False once the sender has
    /// finished.
    pub(super) fn poll_pop_all(
        &mut self,
        task: &mut Context<'_>,
        items: &mut VecDeque<T>,
    ) -> Poll<Result<bool, StreamError>> {
        let Some(first) = ready!(self.poll_pop(task))? else { return Poll::Ready(Ok(false)) };
        items.push_back(first);
        items.append(&mut self.taken().items);
        let mut state = self.lock();
        items.append(&mut state.items);
        wake(state, |state| state.sender.take());
        Poll::Ready(Ok(true))
    }

    /// Ends the stream for both sides, at an item that cannot be decoded.
    #[cold]
    fn break_off(&mut self, reason: String) {
        let error = StreamError::Failed(reason);
        self.taken().run = None;
        self.close(Err(error.clone()));
        self.lock().end = Some(Err(error));
    }

    #[inline]
    fn taken(&mut self) -> &mut Taken<T> {
        self.taken.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets the queue hold about [`BUFFER_LEN`] bytes of items, or runs, that are `item_len` long.
    /// The bridge has `held` of them already.
    pub(super) fn fit_to(&self, item_len: usize, held: usize) {
        let mut state = self.lock();
        let fitting = (BUFFER_LEN / item_len.max(1)).saturating_sub(held);
        state.capacity = fitting.clamp(1, MAX_CAPACITY.min(2 * state.capacity));
    }

    /// Takes no more items, and ends with `reason` after those that it has, unless it is finished.
    pub(super) fn cut_off(&self, reason: StreamError) {
        let mut state = self.lock();
        state.end.get_or_insert(Err(reason.clone()));
        state.refusal.get_or_insert(reason);
        wake(state, |state| state.sender.take());
    }

    /// Tells the other end. Only the first reason counts.
    pub(super) fn close(&self, why: Result<(), StreamError>) {
        let Ok(mut state) = self.state() else { return };
        if self.is_receiver {
            state.refusal.get_or_insert(why.err().unwrap_or(StreamError::Dropped));
            // An item's own `Drop` must not run under the lock.
            let _unread = (mem::take(&mut state.items), mem::take(&mut state.runs));
            wake(state, |state| state.sender.take());
        } else {
            state.end.get_or_insert(why);
            wake(state, |state| state.receiver.take());
        }
    }

    fn state(&self) -> Result<MutexGuard<'_, State<T>>, StreamError> {
        match self.has_left.load(Ordering::Acquire) {
            true => Err(StreamError::Failed("this end has been sent away in a message".to_owned())),
            false => Ok(self.lock()),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// No item is ever pinned.
impl<T> Unpin for Handle<T> {}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        self.close(Err(StreamError::Dropped));
    }
}

/// A waker may be anybody's, so none is woken or dropped under the lock.
fn wait<T, R>(
    mut state: MutexGuard<'_, State<T>>,
    task: &Context<'_>,
    place: fn(&mut State<T>) -> &mut Option<Waker>,
) -> Poll<R> {
    let place = place(&mut state);
    let is_known = place.as_ref().is_some_and(|known| known.will_wake(task.waker()));
    let _displaced = if is_known { None } else { place.replace(task.waker().clone()) };
    drop(state);
    Poll::Pending
}

fn wake<T>(mut state: MutexGuard<'_, State<T>>, take: fn(&mut State<T>) -> Option<Waker>) {
    let waker = take(&mut state);
    drop(state);
    waker.into_iter().for_each(Waker::wake);
}

/// Until an item has been encoded, nothing says how large one is.
const FIRST_CAPACITY: usize = 16;
const MAX_CAPACITY: usize = 1024;
/// With tokio's 128 steps a turn, a sender can fill the largest queue in one.
const ITEMS_PER_STEP: u8 = 8;
const BUFFER_LEN: usize = 1 << 20;

//! The task that stands in for the end of a stream which is in another process.
//!
//! It moves items by the batch, so that each costs no lock and no wake-up of its own.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, ready};

use super::StreamError;
use super::channel::{Handle, Run};
use crate::Sendable;
use crate::codec::body::Body;
use crate::codec::message_type::MessageType;
use crate::codec::source::Source;
use crate::error::fault::{Fault, Part};
use crate::network::connection::Connection;
use crate::network::connection::streams::{Batch, Permission, Port};

/// Carries items between `end` and the peer, and then tells each how the other closed.
pub(super) fn start<T: Sendable>(end: Handle<T>, port: Port) {
    let env = port.connection.env.clone();
    match end.is_receiver {
        true => env.spawn(write_items(end, port)),
        false => env.spawn(read_items(end, port)),
    }
}

async fn write_items<T: Sendable>(mut items: Handle<T>, mut port: Port) {
    let mut taken = VecDeque::new();
    let outcome = loop {
        let next = poll_fn(|task| {
            let (permission, closing) = port.poll_permission(task);
            if let Some(reason) = closing {
                items.cut_off(reason.into());
            }
            match permission {
                Permission::Write if taken.is_empty() => items.poll_pop_all(task, &mut taken),
                Permission::Write => Poll::Ready(Ok(true)),
                Permission::Wait => Poll::Pending,
                Permission::Stop(refusal) => Poll::Ready(Err(refusal)),
            }
        });
        match next.await {
            Ok(true) => {}
            end => break end.map(drop),
        }
        match write_some(&mut taken, &mut port) {
            Ok(largest_len) => items.fit_to(largest_len, taken.len()),
            Err(fault) => break Err(StreamError::Failed(explain(fault))),
        }
    };
    items.close(outcome.clone());
    port.close(outcome);
}

/// Writes as many of `items` as the window takes, and returns the length of the largest.
fn write_some<T: Sendable>(items: &mut VecDeque<T>, port: &mut Port) -> Result<usize, Fault> {
    let mut largest_len = 0;
    while port.may_write()
        && let Some(item) = items.pop_front()
    {
        let (item_type, mut body) = (const { &MessageType::of::<T>("", false) }, Body::default());
        port.connection.encode(Part::Call, item_type, &item, &mut body)?;
        largest_len = largest_len.max(body.len());
        port.write(&mut body);
    }
    port.flush();
    Ok(largest_len)
}

async fn read_items<T: Sendable>(items: Handle<T>, mut port: Port) {
    poll_fn(|task| port.poll_accepted(task)).await;
    let outcome = loop {
        let next = poll_fn(|task| {
            ready!(items.poll_push(task, &mut None))?;
            match port.poll_read(task) {
                Poll::Pending => items.poll_refusal(task).map(Err),
                next => next,
            }
        });
        let batch = match next.await {
            Ok(Some(batch)) => batch,
            end => break end.map(drop),
        };
        items.fit_to(batch.cost(), 0);
        if let Err(refusal) = items.push_run(decode(batch, port.connection.clone())) {
            break Err(refusal);
        }
        tokio::task::coop::consume_budget().await;
    };
    items.close(outcome.clone());
    port.close(outcome);
}

fn decode<T: Sendable>(mut batch: Batch, connection: Arc<Connection>) -> Run<T> {
    let offers_streams = batch.offers_streams();
    let mut run = move |items: &mut VecDeque<T>| {
        while items.len() < DECODED_TOGETHER
            && let Some((bytes, body)) = batch.take()
        {
            let source = Source { connection: &connection, bytes };
            source.decode_item(body, items).map_err(explain)?;
        }
        Ok(())
    };
    if !offers_streams {
        return Box::new(run);
    }
    // Decoding accepts the streams, and their other ends must not wait for this one's receiver.
    let mut decoded = VecDeque::new();
    let outcome = run(&mut decoded);
    Box::new(move |items| {
        items.append(&mut decoded);
        outcome.clone()
    })
}

fn explain(fault: Fault) -> String {
    fault.into_error("a stream", "an item").to_string()
}

/// glibc keeps seven freed allocations of each size close at hand.
const DECODED_TOGETHER: usize = 7;

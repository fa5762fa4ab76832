//! Streams of typed items, either end of which can travel in a message.

mod bridge;
mod channel;
pub(crate) mod wire;

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::Stream;

use self::channel::Handle;
use crate::RpcError;

/// Makes a stream. Keep one end, and put the other in a message, a reply or an item of another
/// stream: the receiver to upload or to answer with many values, the sender to subscribe.
///
/// ```
/// use rolag_rpc::{BoxError, StreamReceiver};
///
/// fn countdown(from: u32) -> StreamReceiver<u32> {
///     let (mut sender, receiver) = rolag_rpc::stream();
///     tokio::spawn(async move {
///         for number in (0..=from).rev() {
///             sender.send(number).await?;
///         }
///         sender.finish();
///         Ok::<_, BoxError>(())
///     });
///     receiver
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), BoxError> {
/// let (mut numbers, mut sum) = (countdown(100), 0);
/// while let Some(number) = numbers.recv().await? {
///     sum += number;
/// }
/// assert_eq!(sum, 5050);
/// # Ok(())
/// # }
/// ```
///
/// Items arrive in order and at most once. The sender waits while the receiver is behind, by 16
/// items within one env and by about 4 MiB between two. A stream ends with its connection, which is
/// also what bounds a wait for a peer that has frozen.
pub fn stream<T>() -> (StreamSender<T>, StreamReceiver<T>) {
    let (sender, receiver) = channel::new();
    (StreamSender(sender), StreamReceiver(receiver))
}

/// The writing end of a [`stream`]. If it is dropped before [`finish`](Self::finish), the receiver
/// gets [`StreamError::Dropped`], so part of a stream is never taken for the whole.
pub struct StreamSender<T>(Handle<T>);

/// The reading end of a [`stream`]. It is also a [`Stream`], which ends after its first error.
pub struct StreamReceiver<T>(Handle<T>);

/// Why a [`stream`] ended before it was finished.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum StreamError {
    /// The other end was dropped.
    #[error("the other end of the stream was dropped")]
    Dropped,
    /// The other end gave this reason, or an item could not travel.
    #[error("the stream failed: {0}")]
    Failed(String),
    /// The connection that carried it ended.
    #[error("the stream was cut off: {0}")]
    Lost(#[from] RpcError),
}

impl<T> StreamSender<T> {
    /// Queues `item`, once there is room. If the future is dropped first, the item is not sent.
    #[inline]
    pub fn send(&mut self, item: T) -> impl Future<Output = Result<(), StreamError>> {
        // An `async fn` would copy the item twice more.
        let (mut item, owes_a_step) = (Some(item), self.0.owes_a_step());
        poll_fn(move |task| {
            if owes_a_step {
                ready!(tokio::task::coop::poll_proceed(task)).made_progress();
            }
            self.0.poll_push(task, &mut item)
        })
    }

    /// Ends the stream, after the items so far. That they arrive is not confirmed: if it matters,
    /// have the receiver say so in a reply.
    pub fn finish(self) {
        self.0.close(Ok(()));
    }

    /// Ends the stream with [`StreamError::Failed`], after the items so far.
    pub fn fail(self, reason: impl fmt::Display) {
        self.0.close(Err(StreamError::Failed(reason.to_string())));
    }

    /// Waits until nothing more can be sent, and says why.
    pub async fn closed(&mut self) -> StreamError {
        poll_fn(|task| self.0.poll_refusal(task)).await
    }
}

impl<T> StreamReceiver<T> {
    /// The next item, or `None` once the sender has finished. It is cancel-safe.
    #[inline]
    pub fn recv(&mut self) -> impl Future<Output = Result<Option<T>, StreamError>> {
        poll_fn(|task| self.0.poll_pop(task))
    }

    /// Stops the sender with [`StreamError::Failed`].
    pub fn fail(self, reason: impl fmt::Display) {
        self.0.close(Err(StreamError::Failed(reason.to_string())));
    }
}

impl<T> Stream for StreamReceiver<T> {
    type Item = Result<T, StreamError>;

    fn poll_next(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let handle = &mut self.get_mut().0;
        if handle.has_given_error {
            return Poll::Ready(None);
        }
        let next = ready!(handle.poll_pop(task));
        handle.has_given_error = next.is_err();
        Poll::Ready(next.transpose())
    }
}

impl<T> fmt::Debug for StreamSender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamSender").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for StreamReceiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamReceiver").finish_non_exhaustive()
    }
}

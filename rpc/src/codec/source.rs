//! Reads a body that came over a connection.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use scoped_tls::scoped_thread_local;

use super::MIN_SHARED_LEN;
use super::format::{Format, MAX_ONE_BYTE_LEN};
use super::named::{self, PeerNames};
use super::{NAMED_TAG, POSITIONAL_TAG, STREAMS_TAG, Visit, positional, whole};
use crate::Sendable;
use crate::address::MAX_NAME_LEN;
use crate::error::fault::Fault;
use crate::network::connection::Connection;
use crate::network::connection::streams::split_offers;
use crate::stream::wire::accepting;

/// Received bytes, and the connection that they came over.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(crate) connection: &'a Arc<Connection>,
    pub(crate) bytes: &'a Bytes,
}

// serde gives a `Deserialize` no context. This is how a ref inside a message finds its connection,
// and a payload its buffer. They are set only for the length of one call.
scoped_thread_local!(static CONNECTION: Arc<Connection>);
scoped_thread_local!(static BUFFER: Bytes);

impl Source<'_> {
    /// Decodes `body`, which is part of these bytes.
    #[inline(always)]
    pub(crate) fn decode_call<T>(
        self,
        body: &[u8],
        read: impl FnOnce(&[u8], Fields<'_, '_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.decoding_within(
            body,
            #[inline(always)]
            || self.decode(body, None, read),
        )
    }

    /// Decodes all these bytes as the reply to `request`.
    #[inline(always)]
    pub(crate) fn decode_reply<T: Sendable>(self, request: &str) -> Result<T, Fault> {
        self.decoding_within(
            self.bytes,
            #[inline(always)]
            || {
                self.decode(
                    self.bytes,
                    Some(request),
                    #[inline(always)]
                    |_, fields| fields.into_value(),
                )
            },
        )
    }

    /// Decodes `body`, which is part of these bytes, as the next of a stream's `items`. Returning
    /// the item would copy it out of one `Result` after another.
    #[inline(always)]
    pub(crate) fn decode_item<T: Sendable>(
        self,
        body: &[u8],
        items: &mut VecDeque<T>,
    ) -> Result<(), Fault> {
        self.decode_call(
            body,
            #[inline(always)]
            |_, fields| fields.into_value().map(|item| items.push_back(item)),
        )
    }

    /// The name in `body`, for an error message.
    pub(crate) fn message_name(self, body: &[u8]) -> String {
        let without_offers = body.starts_with(&[STREAMS_TAG]).then(|| split_offers(body).ok());
        let body = without_offers.flatten().map_or(body, |(_, body)| body);
        let name = self.decode(body, None, |name, _| Ok(shorten(name)));
        name.unwrap_or_else(|_| "a message".to_owned())
    }

    /// Calls `decode`, in which refs and payloads are read as this source's.
    #[inline]
    pub(crate) fn decoding<T>(self, decode: impl FnOnce() -> T) -> T {
        CONNECTION.set(self.connection, || BUFFER.set(self.bytes, decode))
    }

    /// The same for `body`. A short one has no payload that could be shared, which saves a step.
    #[inline(always)]
    fn decoding_within<T>(self, body: &[u8], decode: impl FnOnce() -> T) -> T {
        match body.len() < MIN_SHARED_LEN {
            true => CONNECTION.set(self.connection, decode),
            false => self.decoding(decode),
        }
    }

    #[inline(always)]
    fn decode<T>(
        self,
        body: &[u8],
        request: Option<&str>,
        read: impl FnOnce(&[u8], Fields<'_, '_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let Connection { format, peer_names, env, .. } = &**self.connection;
        match format {
            Format::Native if body.first() == Some(&STREAMS_TAG) => {
                self.decode_with_streams(body, read)
            }
            Format::Native => {
                let (name, fields) = split(body, peer_names, env.config().max_depth)?;
                read(name, fields)
            }
            Format::Custom(codec) => {
                visiting(read, |visit| codec.decode(body, visit).map_err(Fault::undecodable))
            }
            Format::Foreign(conversation) => {
                visiting(read, |visit| Ok(conversation.decode(body, request, visit)?))
            }
        }
    }

    #[cold]
    fn decode_with_streams<T>(
        self,
        body: &[u8],
        read: impl FnOnce(&[u8], Fields<'_, '_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let Connection { peer_names, env, .. } = &**self.connection;
        if !self.connection.carries_streams() {
            return Err(Fault::undecodable("it offers streams, and its sender's hello did not"));
        }
        let (offers, body) = split_offers(body).map_err(Fault::undecodable)?;
        let (name, fields) = split(body, peer_names, env.config().max_depth)?;
        accepting(self.connection, offers, || read(name, fields))
    }

    /// The connection of the message that is being decoded.
    pub(crate) fn current_connection() -> Option<Arc<Connection>> {
        CONNECTION.is_set().then(|| CONNECTION.with(Arc::clone))
    }

    /// `part` without a copy, if it lies within the bytes that are being decoded.
    pub(crate) fn share(part: &[u8]) -> Option<Bytes> {
        let slice = |buffer: &Bytes| {
            let (whole, inner) = (buffer.as_ptr_range(), part.as_ptr_range());
            (whole.start <= inner.start && inner.end <= whole.end).then(|| buffer.slice_ref(part))
        };
        BUFFER.is_set().then(|| BUFFER.with(slice))?
    }
}

/// The name and the fields of a body in rolag's own format.
#[inline(always)]
pub(crate) fn split<'a, 'de>(
    body: &'a [u8],
    names: &'a PeerNames,
    max_depth: u32,
) -> Result<(&'a [u8], Fields<'a, 'de>), Fault> {
    let [tag @ (POSITIONAL_TAG | NAMED_TAG), named @ ..] = body else {
        return Err(Fault::undecodable("the body does not start with the tag of an encoding"));
    };
    let (name, bytes) = match named {
        [len @ ..=MAX_ONE_BYTE_LEN, rest @ ..] if usize::from(*len) <= rest.len() => {
            rest.split_at((*len).into())
        }
        _ => split_long_name(named)?,
    };
    let fields = match *tag {
        NAMED_TAG => Fields(Encoded::Named(named::Encoded { bytes, names, max_depth })),
        _ => Fields::positional(bytes, max_depth),
    };
    Ok((name, fields))
}

/// Kept apart, so that the named encoding's code is small enough to be inlined.
#[inline(never)]
fn read_positional<T: Sendable>(bytes: &[u8], max_depth: u32) -> Result<T, Fault> {
    positional::read(bytes, max_depth).map_err(Fault::undecodable)
}

#[cold]
fn split_long_name(named: &[u8]) -> Result<(&[u8], &[u8]), Fault> {
    positional::take_from_slice(named).map_err(Fault::undecodable)
}

/// Gives `read` the value that `decode` visits.
#[inline(never)]
fn visiting<T>(
    read: impl FnOnce(&[u8], Fields<'_, '_>) -> Result<T, Fault>,
    decode: impl FnOnce(Visit<'_>) -> Result<(), Fault>,
) -> Result<T, Fault> {
    let (mut read, mut outcome) = (Some(read), None);
    decode(&mut |name, fields| {
        outcome = read.take().map(|read| read(name.as_bytes(), Fields(Encoded::Erased(fields))));
    })?;
    outcome.unwrap_or_else(|| Err(Fault::undecodable("the codec did not give one value")))
}

/// A name from a peer, made fit for an error message.
fn shorten(name: &[u8]) -> String {
    let name = &name[..name.len().min(MAX_NAME_LEN)];
    String::from_utf8_lossy(name).escape_debug().take(MAX_NAME_LEN).collect()
}

/// A message's fields, before its name has chosen their type.
pub struct Fields<'a, 'de>(Encoded<'a, 'de>);

enum Encoded<'a, 'de> {
    Named(named::Encoded<'a, 'a>),
    Positional { bytes: &'a [u8], max_depth: u32 },
    Erased(&'a mut dyn erased_serde::Deserializer<'de>),
}

impl<'a> Fields<'a, '_> {
    #[inline]
    pub(super) fn positional(bytes: &'a [u8], max_depth: u32) -> Self {
        Self(Encoded::Positional { bytes, max_depth })
    }

    /// Decodes them as a `T`.
    #[inline(always)]
    pub fn into_value<T: Sendable>(self) -> Result<T, Fault> {
        match self.0 {
            Encoded::Named(fields) => fields.take().and_then(whole).map_err(Fault::undecodable),
            Encoded::Positional { bytes, max_depth } => read_positional(bytes, max_depth),
            Encoded::Erased(fields) => {
                erased_serde::deserialize(fields).map_err(Fault::undecodable)
            }
        }
    }

    /// Refuses them, because the protocol has no message called `name`.
    #[cold]
    pub fn unknown<T>(self, name: &[u8]) -> Result<T, Fault> {
        Err(Fault::UnknownMessage(shorten(name)))
    }
}

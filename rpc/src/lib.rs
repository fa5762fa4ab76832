//! Named endpoints that are sent messages and asked questions, in one process or over TCP.
//!
//! The model is Spark's: an [`RpcEnv`] hosts [`RpcEndpoint`]s by name, and an [`RpcEndpointRef`]
//! reaches one from anywhere. A [`protocol!`] lists what an endpoint accepts, so a wrong message
//! or reply type does not compile. Everything runs on the caller's tokio runtime.
//!
#![doc = include_str!("../README.md")]

// The model.
mod address;
mod endpoint;
mod endpoint_ref;
mod env;
mod error;
#[cfg(feature = "files")]
mod files;
mod protocol;
mod stream;

// What carries it.
pub mod codec;
mod network;
mod telemetry;

pub use address::{RpcAddress, RpcEndpointAddress};
pub use codec::payload::Payload;
pub use codec::sendable::Sendable;
pub use endpoint::RpcEndpoint;
pub use endpoint::context::{Context, Timer, Watch};
pub use endpoint::deadline::without_deadline;
pub use endpoint::ending::EndReason;
pub use endpoint::gate::IncomingCall;
pub use endpoint::responder::Responder;
pub use endpoint::supervision::RestartPolicy;
pub use endpoint_ref::{RpcEndpointGroup, RpcEndpointRef};
pub use env::config::{QueueLimit, RpcTimeout};
pub use env::{EndpointStatus, RpcEnv, RpcEnvBuilder, Stopping, Undelivered};
pub use error::{BoxError, Limit, RpcError, panic_message};
#[cfg(feature = "files")]
pub use files::{FileReader, FileRef, FileServer};
pub use network::peer::Peer;
#[cfg(feature = "tls")]
pub use network::security::encryption::Encryption;
pub use network::security::secret::Secret;
pub use network::{dialect, transport, wire};
pub use protocol::listing::MessageInfo;
pub use protocol::{Accepts, Answers, Protocol};
pub use stream::{StreamError, StreamReceiver, StreamSender, stream};

/// What [`protocol!`] expands to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::codec::message_type::MessageType;
    pub use crate::codec::source::Fields;
    pub use crate::endpoint::responder::RemoteAsker;
    pub use crate::error::fault::Fault;
    pub use crate::protocol::decode;
    pub use crate::protocol::listing::is_unambiguous;
}

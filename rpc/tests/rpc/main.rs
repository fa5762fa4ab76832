//! The RPC layer as its users see it. One module for each group of promises.
#![allow(clippy::unwrap_used)]

mod addresses;
mod authentication;
mod backpressure;
mod calls;
mod codecs;
mod connections;
mod costs;
mod damage;
mod dialects;
#[cfg(feature = "tls")]
mod encryption;
mod failures;
#[cfg(feature = "files")]
mod files;
mod fixture;
mod groups;
mod lifecycle;
#[cfg(feature = "metrics")]
mod metrics;
mod positional_peers;
mod protocols;
mod raw;
mod refs;
mod services;
mod shapes;
mod shutdown;
mod simulation;
mod spans;
mod strangers;
mod timers;
#[cfg(unix)]
mod unix_sockets;
mod values;
mod wire;

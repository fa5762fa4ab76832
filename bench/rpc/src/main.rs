//! One side of one RPC measurement. `bench/run rpc` starts the sides and collects the figures.

#[cfg(feature = "kameo")]
mod kameo;
mod measure;
#[cfg(feature = "protosocket")]
mod protosocket;
#[cfg(feature = "ractor")]
mod ractor;
#[cfg(feature = "remoc")]
mod remoc;
mod rolag;
#[cfg(feature = "tarpc")]
mod tarpc;
mod tcp;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "tonic")]
mod tonic;

use clap::{Parser, ValueEnum};
use rolag_rpc::BoxError;
use tokio::runtime::Builder;

use crate::measure::{Case, Figures};

#[derive(Parser)]
struct Arguments {
    system: System,
    runtime: Runtime,
    case: Case,
    /// Print a port, and serve there until standard input ends.
    #[arg(long, conflicts_with = "ports")]
    serve: bool,
    /// The ports of the servers to measure, for the cases that have any.
    ports: Vec<u16>,
}

#[derive(Clone, Copy, ValueEnum)]
enum System {
    #[cfg(feature = "kameo")]
    Kameo,
    #[cfg(feature = "protosocket")]
    Protosocket,
    #[cfg(feature = "ractor")]
    Ractor,
    #[cfg(feature = "remoc")]
    Remoc,
    Rolag,
    #[cfg(feature = "tls")]
    RolagAwsLc,
    RolagEncrypted,
    RolagLoop,
    #[cfg(feature = "tarpc")]
    Tarpc,
    #[cfg(feature = "tarpc")]
    TarpcInline,
    Tcp,
    #[cfg(feature = "tls")]
    TlsAwsLc,
    #[cfg(feature = "tls")]
    TlsRing,
    #[cfg(feature = "tonic")]
    Tonic,
}

#[derive(Clone, Copy, ValueEnum)]
enum Runtime {
    SingleThreaded,
    MultiThreaded,
}

fn main() -> Result<(), BoxError> {
    let arguments = Arguments::parse();
    let runtime = match arguments.runtime {
        Runtime::SingleThreaded => Builder::new_current_thread().enable_all().build()?,
        Runtime::MultiThreaded => {
            Builder::new_multi_thread().worker_threads(2).enable_all().build()?
        }
    };
    // Spawned, because `block_on` is not one of a multi-threaded runtime's workers.
    runtime.block_on(runtime.spawn(run(arguments)))?
}

async fn run(
    Arguments { system, case, serve: is_server, ports, .. }: Arguments,
) -> Result<(), BoxError> {
    if is_server {
        println!("{}", serve(system, case).await?);
        tokio::task::spawn_blocking(|| std::io::stdin().read_line(&mut String::new())).await??;
    } else {
        measure(system, case, &ports).await?.iter().for_each(|figure| println!("{figure}"));
    }
    Ok(())
}

/// Starts a server, and returns its port.
async fn serve(system: System, case: Case) -> Result<u16, BoxError> {
    match system {
        #[cfg(feature = "kameo")]
        System::Kameo => Err("kameo is measured within one process".into()),
        #[cfg(feature = "protosocket")]
        System::Protosocket => protosocket::serve(case),
        #[cfg(feature = "ractor")]
        System::Ractor => ractor::serve().await,
        #[cfg(feature = "remoc")]
        System::Remoc => remoc::serve(case).await,
        System::Rolag | System::RolagLoop => rolag::serve(rolag::authenticated()).await,
        #[cfg(feature = "tls")]
        System::RolagAwsLc => rolag::serve(rolag::encrypted_by(tls::aws_lc())?).await,
        System::RolagEncrypted => rolag::serve(rolag::encrypted()?).await,
        #[cfg(feature = "tarpc")]
        System::Tarpc => tarpc::serve(tarpc::Dispatch::Spawned).await,
        #[cfg(feature = "tarpc")]
        System::TarpcInline => tarpc::serve(tarpc::Dispatch::Inline).await,
        System::Tcp => tcp::serve(case).await,
        #[cfg(feature = "tls")]
        System::TlsAwsLc => tls::serve(tls::aws_lc(), case).await,
        #[cfg(feature = "tls")]
        System::TlsRing => tls::serve(tls::ring(), case).await,
        #[cfg(feature = "tonic")]
        System::Tonic => tonic::serve(case).await,
    }
}

async fn measure(system: System, case: Case, ports: &[u16]) -> Figures {
    let port = ports.first().copied().unwrap_or_default();
    match system {
        #[cfg(feature = "kameo")]
        System::Kameo => kameo::measure(case).await,
        #[cfg(feature = "protosocket")]
        System::Protosocket => protosocket::measure(case, port).await,
        #[cfg(feature = "ractor")]
        System::Ractor => ractor::measure(case, port).await,
        #[cfg(feature = "remoc")]
        System::Remoc => remoc::measure(case, port).await,
        System::Rolag => rolag::measure(rolag::authenticated(), case, ports).await,
        #[cfg(feature = "tls")]
        System::RolagAwsLc => {
            rolag::measure(rolag::encrypted_by(tls::aws_lc())?, case, ports).await
        }
        System::RolagEncrypted => rolag::measure(rolag::encrypted()?, case, ports).await,
        System::RolagLoop => rolag::measure_loop(case, ports).await,
        #[cfg(feature = "tarpc")]
        System::Tarpc | System::TarpcInline => tarpc::measure(case, port).await,
        System::Tcp => tcp::measure(case, port).await,
        #[cfg(feature = "tls")]
        System::TlsAwsLc => tls::measure(tls::aws_lc(), case, port).await,
        #[cfg(feature = "tls")]
        System::TlsRing => tls::measure(tls::ring(), case, port).await,
        #[cfg(feature = "tonic")]
        System::Tonic => tonic::measure(case, port).await,
    }
}

//! rolag, with a secret and its default limits.

use bytes::Bytes;
use futures::future::join_all;
use rolag_rpc::{
    BoxError, Context, Encryption, Payload, RpcAddress, RpcEndpoint, RpcEndpointGroup,
    RpcEndpointRef, RpcEnv, RpcEnvBuilder, RpcError, Secret, StreamReceiver,
};
use serde::{Deserialize, Serialize};

use crate::measure::{self, Case, Figures, Order, SENDS_PER_CHECK, SMALL, check};

#[derive(Clone, Deserialize, Serialize)]
struct Echo(Payload);
#[derive(Deserialize, Serialize)]
struct EchoVec(Vec<u8>);
/// Asks for a stream that repeats this item.
#[derive(Deserialize, Serialize)]
struct Repeat(Payload);
#[derive(Deserialize, Serialize)]
struct Tell(Payload);
#[derive(Deserialize, Serialize)]
struct TakeCount;
#[derive(Deserialize, Serialize)]
struct Increment;

rolag_rpc::protocol! {
    Bench {
        messages Message { Tell }
        requests Request {
            Echo -> Payload,
            EchoVec -> Vec<u8>,
            Order -> Order,
            Repeat -> StreamReceiver<Payload>,
            TakeCount -> u64,
            Increment -> u64,
        }
    }
}

struct Server(u64);

impl RpcEndpoint for Server {
    type Protocol = Bench;

    async fn receive(&mut self, message: Message, _: &mut Context<Self>) -> Result<(), BoxError> {
        let Message::Tell(Tell(payload)) = message;
        self.0 += u64::from(payload.len() == SMALL.len());
        Ok(())
    }

    async fn receive_and_reply(
        &mut self,
        request: Request,
        _: &mut Context<Self>,
    ) -> Result<(), BoxError> {
        match request {
            Request::Echo(Echo(payload), reply) => reply.send(payload),
            Request::EchoVec(EchoVec(bytes), reply) => reply.send(bytes),
            Request::Order(order, reply) => reply.send(order),
            Request::Repeat(Repeat(item), reply) => reply.send(repeat(item)),
            Request::TakeCount(TakeCount, reply) => reply.send(std::mem::take(&mut self.0)),
            Request::Increment(Increment, reply) => {
                self.0 += 1;
                reply.send(self.0);
            }
        }
        Ok(())
    }
}

fn repeat(item: Payload) -> StreamReceiver<Payload> {
    let (mut sender, receiver) = rolag_rpc::stream();
    // The other systems' small item is static too, so that no clone of it counts references.
    let item = if *item == SMALL { SMALL.into() } else { item };
    tokio::spawn(async move { while sender.send(item.clone()).await.is_ok() {} });
    receiver
}

impl measure::Items for StreamReceiver<Payload> {
    async fn next(&mut self) -> Result<Option<Bytes>, BoxError> {
        Ok(self.recv().await?.map(Payload::into_bytes))
    }
}

impl measure::EchoVec for RpcEndpointRef<Bench> {
    async fn echo_vec(&mut self, bytes: Vec<u8>) -> Result<Vec<u8>, BoxError> {
        Ok(self.ask(EchoVec(bytes)).await?)
    }
}

impl measure::Echo for RpcEndpointRef<Bench> {
    async fn echo(&mut self, payload: Bytes) -> Result<Bytes, BoxError> {
        Ok(self.ask(Echo(payload.into())).await?.into_bytes())
    }
}

impl measure::EchoOrder for RpcEndpointRef<Bench> {
    async fn echo_order(&mut self, order: Order) -> Result<Order, BoxError> {
        Ok(self.ask(order).await?)
    }
}

impl measure::Counter for RpcEndpointRef<Bench> {
    async fn increment(&mut self) -> Result<u64, BoxError> {
        Ok(self.ask(Increment).await?)
    }
}

pub fn authenticated() -> RpcEnvBuilder {
    RpcEnv::builder().secret(Secret::new("the benchmark's secret"))
}

pub fn encrypted() -> Result<RpcEnvBuilder, BoxError> {
    Ok(authenticated().encryption(Encryption::ephemeral()?))
}

/// With another provider than ring.
#[cfg(feature = "tls")]
pub fn encrypted_by(
    provider: tokio_rustls::rustls::crypto::CryptoProvider,
) -> Result<RpcEnvBuilder, BoxError> {
    provider.install_default().map_err(|_| "a provider has been installed already")?;
    encrypted()
}

pub async fn serve(builder: RpcEnvBuilder) -> Result<u16, BoxError> {
    let env = builder.listen().await?;
    env.setup_endpoint("bench", Server(0))?;
    for name in member_names() {
        env.setup_endpoint(&name, Server(0))?;
    }
    Ok(env.address().ok_or("not listening")?.port())
}

pub async fn measure(builder: RpcEnvBuilder, case: Case, ports: &[u16]) -> Figures {
    let env = builder.client();
    let server = match ports.first() {
        Some(&port) => env.endpoint_ref::<Bench>(&RpcAddress::new("127.0.0.1", port), "bench"),
        None => env.setup_endpoint("bench", Server(0))?,
    };
    match case {
        Case::AskLatency => measure::ask_latency(server).await,
        Case::AskThroughput => measure::ask_throughput(server).await,
        Case::AskStruct => measure::ask_struct(server).await,
        Case::Bulk | Case::BulkEncrypted => measure::bulk(server).await,
        Case::BulkVec => measure::bulk_vec(server).await,
        Case::SendThroughput => {
            let step = async move || {
                for _ in 0..SENDS_PER_CHECK {
                    server.send_when_ready(Tell(SMALL.into())).await?;
                }
                check(server.ask(TakeCount).await? == SENDS_PER_CHECK).map(|()| SENDS_PER_CHECK)
            };
            Ok(vec![measure::rate(step).await?])
        }
        Case::StreamItems | Case::StreamBytes => {
            measure::stream(case, server.ask(Repeat(measure::item_of(case).into())).await?).await
        }
        Case::AskGroup => {
            let group = RpcEndpointGroup::new(members(&env, ports));
            let step =
                async move || check_all(group.ask(Echo(SMALL.into())).await, group.members());
            Ok(vec![measure::rate(step).await?])
        }
        Case::LocalAsk => measure::local_ask(server).await,
    }
}

/// What a program would write if there were no groups.
pub async fn measure_loop(case: Case, ports: &[u16]) -> Figures {
    let Case::AskGroup = case else { return measure::unsupported(case) };
    let members = members(&authenticated().client(), ports);
    let step = async move || {
        let mut asks = Vec::with_capacity(members.len());
        for member in &members {
            asks.push(member.ask(Echo(SMALL.into())));
        }
        check_all(join_all(asks).await, &members)
    };
    Ok(vec![measure::rate(step).await?])
}

fn members(env: &RpcEnv, ports: &[u16]) -> Vec<RpcEndpointRef<Bench>> {
    let at = |&port| {
        member_names().map(move |name| env.endpoint_ref(&RpcAddress::new("127.0.0.1", port), &name))
    };
    ports.iter().flat_map(at).collect()
}

fn member_names() -> impl Iterator<Item = String> {
    (0..MEMBERS_PER_PROCESS).map(|number| format!("member-{number}"))
}

/// One ask of all members, if each has echoed it.
fn check_all(
    replies: Vec<Result<Payload, RpcError>>,
    members: &[RpcEndpointRef<Bench>],
) -> Result<u64, BoxError> {
    check(replies.len() == members.len())?;
    replies.into_iter().try_for_each(|reply| check(*reply? == SMALL)).map(|()| 1)
}

const MEMBERS_PER_PROCESS: usize = 16;

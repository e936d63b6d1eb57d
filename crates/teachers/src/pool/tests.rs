use std::sync::Mutex;

use emb_gam_proto::fallback::fallback_service_server::{FallbackService, FallbackServiceServer};
use emb_gam_proto::fallback::*;
use tokio::net::TcpListener;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Request, Response};

use super::*;

fn remote() -> RemoteConfig {
    RemoteConfig {
        endpoints: vec![Url::parse("replicas.invalid:1").unwrap()],
        ca: None,
        identity: None,
        server_name: None,
        token_file: None,
        hung_after: Duration::from_secs(5),
    }
}

#[tokio::test]
async fn the_pool_follows_dns_and_outlives_a_failed_lookup() {
    let remote = &remote();
    let listen = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
    let ports = [listen().await, listen().await, listen().await];
    let [old, kept, new] = ports.each_ref().map(|port| port.local_addr().unwrap());
    let answers = Mutex::new(vec![[kept, new], [old, kept]]);
    let lookup: Lookup = Box::new(move |_| {
        let answer = answers.lock().unwrap().pop().map(BTreeSet::from);
        Box::pin(async { answer.ok_or_else(|| io::Error::other("DNS is down")) })
    });
    let connector = Connector::load(remote, None).unwrap();
    let pool = Pool::start("default", &remote.endpoints, connector, lookup).await;
    let addresses = || pool.replicas().map(|replica| replica.address).collect::<BTreeSet<_>>();
    assert_eq!(addresses(), [old, kept].into());

    timeout(30 * RESOLVE_EVERY, ports[2].accept()).await.expect("it is probed").unwrap();
    pool.resolve(&pool.endpoints[0]).await;
    assert_eq!(addresses(), [kept, new].into());
}

#[tokio::test]
async fn an_address_that_is_silent_in_the_other_family_is_no_replica() {
    let remote = &remote();
    let port = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listening = port.local_addr().unwrap();
    tokio::spawn(
        Server::builder().serve_with_incoming(FallbackServiceServer::new(Described), port),
    );
    let both = [listening, (std::net::Ipv6Addr::LOCALHOST, listening.port()).into()];
    let lookup: Lookup = Box::new(move |_| Box::pin(async move { Ok(both.into()) }));
    let connector = Connector::load(remote, None).unwrap();
    let pool = Pool::start("default", &remote.endpoints, connector, lookup).await;
    let replica = pool.replicas().find(|replica| replica.address == listening).unwrap();
    replica.becomes(Health::Healthy).await;
    let counts = pool.replica_counts().into_iter().filter(|&(_, count)| count > 0);
    assert_eq!(counts.collect::<Vec<_>>(), [("healthy", 1)]);
}

struct Described;

type Reply<T> = Result<Response<T>, tonic::Status>;

#[tonic::async_trait]
impl FallbackService for Described {
    async fn classify(&self, _: Request<ClassifyRequest>) -> Reply<ClassifyResponse> {
        Err(tonic::Status::unimplemented("only probes"))
    }

    async fn explain(&self, _: Request<ExplainRequest>) -> Reply<ExplainResponse> {
        Err(tonic::Status::unimplemented("only probes"))
    }

    async fn describe(&self, _: Request<DescribeRequest>) -> Reply<DescribeResponse> {
        let labels = vec!["a".into(), "b".into()];
        Ok(Response::new(DescribeResponse { labels, serving: true, ..Default::default() }))
    }
}

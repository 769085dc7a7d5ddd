//! Every way in and every operation, on three servers.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use namering_client::{Action, Client, Condition, Expiry, Route, Step};
use namering_common::access;
use namering_load::{Load, Names};
use namering_testing::Lab;

use crate::figures::{Figures, OURS};
use crate::resp;
use crate::ring::Ring;

const SPELL: Duration = Duration::from_secs(1);
const MINUTE: Option<Duration> = Some(Duration::from_secs(60));

async fn rate<T, E>(
    figures: &mut Figures,
    work: &str,
    outstanding: usize,
    request: impl AsyncFn(u64) -> Result<T, E>,
) -> Result<(), E> {
    let measured = Load::lasting(SPELL, outstanding).run(request).await?;
    figures.add(format!("{work}, {outstanding} outstanding, per second"), OURS, measured.per_second());
    Ok(())
}

async fn insert_and_look_up(
    figures: &mut Figures,
    how: &str,
    client: &Client,
    names: &Names,
    outstanding: usize,
) -> Result<()> {
    names.insert_all(client).await?;
    rate(figures, &format!("insert, {how}"), outstanding, async |_| client.insert(names.any(), &names.value).await)
        .await?;
    Ok(rate(figures, &format!("lookup, {how}"), outstanding, async |_| client.lookup(names.any()).await).await?)
}

fn sized(prefix: &str, count: u64, bytes: usize) -> Names {
    Names { prefix: prefix.into(), count, value: vec![b'x'; bytes] }
}

pub async fn measure(figures: &mut Figures, names: &Names) -> Result<()> {
    let mut ring = Ring::start(3, &[]);
    let client = &ring.client().await?;
    let few = sized("few:", 10_000, 100);
    few.insert_all(client).await?;
    list(figures, client, &few).await?;
    insert_and_look_up(figures, "client", client, names, 800).await?;
    list(figures, client, names).await?;
    insert_and_look_up(figures, "walking", &client.routed(Route::Walk), &few, 800).await?;
    insert_and_look_up(figures, "walking", &client.routed(Route::Walk), &few, 1).await?;
    insert_and_look_up(figures, "one hot name", client, &sized("hot:", 1, 100), 800).await?;
    insert_and_look_up(figures, "10-byte values", client, &sized("small:", 100_000, 10), 800).await?;
    insert_and_look_up(figures, "1 MiB values", client, &sized("large:", 64, 1 << 20), 8).await?;
    operations(figures, client, names).await?;

    for test in ["set", "get"] {
        let per_second =
            resp::benchmark(&ring.lab, ring.redis_ports[0], names, names.count / 2, &format!("-t {test} -P 16"))?;
        figures.add(format!("Redis {test} -P 16 through one server of three, per second"), OURS, per_second);
    }
    let mut remote = ring.lab.client();
    for (work, shell) in [("a server's shell", &mut ring.servers[0]), ("ringctl's shell", &mut remote)] {
        time_each(figures, &format!("lookup in {work}"), 2000, || {
            ensure!(shell.ok(&format!("lookup {}", few.any()))["value"].is_string());
            Ok(())
        })?;
    }
    time_each(figures, "one-shot ringctl insert", 100, || {
        ensure!(ring.lab.command("ringctl", &["insert", "900", "kale"]).output()?.status.success());
        Ok(())
    })?;
    drop((remote, ring));

    let lab = Lab::default();
    ensure!(lab.run("ringctl", &["credentials", "tls"]).status == Some(0));
    let host = access::host(Some(&lab.path("tls/client.pem")), false)?;
    let ring = Ring::start_in(lab, 3, &["--credentials", "tls/server.pem"]);
    insert_and_look_up(figures, "TLS", &Client::connect_with(host, [ring.lab.address(0)]).await?, names, 800).await
}

fn time_each(figures: &mut Figures, work: &str, times: u32, mut request: impl FnMut() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    (0..times).try_for_each(|_| request())?;
    figures.add(format!("{work}, mean ms"), OURS, (start.elapsed() / times).as_secs_f64() * 1e3);
    Ok(())
}

async fn list(figures: &mut Figures, client: &Client, names: &Names) -> Result<()> {
    let first_hundred = async |_| {
        let mut listing = client.list(&names.prefix, None);
        for _ in 0..100 {
            ensure!(listing.next().await?.is_some());
        }
        Ok(())
    };
    let measured = Load::lasting(SPELL, 1).run(first_hundred).await?;
    figures.add(format!("list 100 of {} names, median ms", names.count), OURS, measured.latency_ms(50.0));
    Ok(())
}

async fn operations(figures: &mut Figures, client: &Client, names: &Names) -> Result<()> {
    let expiring = async |_| client.insert_if(names.any(), &names.value, MINUTE, Condition::Present).await;
    rate(figures, "conditional insert with expiry", 800, expiring).await?;
    rate(figures, "renew", 800, async |_| client.renew(names.any(), MINUTE, Condition::Always).await).await?;
    rate(figures, "increment", 800, async |number| client.increment(format!("count:{}", number % 10_000), 1).await)
        .await?;
    let batch = async |number: u64| {
        let put = |part| {
            Step::new(format!("{{{}}}{part}", number % 10_000), Action::Put(names.value.clone().into(), Expiry::Never))
        };
        client.atomically(Vec::new(), (0..4).map(put).collect()).await
    };
    rate(figures, "atomic batch of four", 800, batch).await?;
    Ok(rate(figures, "delete", 800, async |number| client.delete(names.name(number % names.count)).await).await?)
}

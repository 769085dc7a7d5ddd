//! Measures the ring that `ringctl` is pointed at.

use std::time::{Duration, SystemTime};

use namering_client::Condition;
use namering_load::{Load, Measurement, Names};
use namering_shell::{Call, Command, Failure, Report, Session};

/// The names go by themselves if the run is interrupted.
const SPARE_LIFE: Duration = Duration::from_secs(600);

pub fn command<S: Session>() -> Command<S> {
    let help = "Measure inserts and lookups on this ring\n\
                It uses names of its own under namering-bench/, and deletes them afterwards.\n\
                Defaults: 100000 names, 100 bytes, 800 outstanding, 3 seconds for each.";
    Command::new("bench [--names N] [--bytes N] [--outstanding N] [--seconds N]", help, bench).writing()
}

async fn bench(session: &mut impl Session, call: &mut Call) -> Result<Report, Failure> {
    let number = |option: &str, default: u64, most: u64| {
        let parse = |text: &str| {
            text.parse().ok().filter(|number| (1..=most).contains(number)).ok_or(format!("give 1 to {most}"))
        };
        call.args.parsed(option, parse).map(|number| number.unwrap_or(default))
    };
    let run = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
    let value = vec![b'x'; number("--bytes", 100, 1 << 20)? as usize];
    let names =
        Names { prefix: format!("namering-bench/{run:x}/"), count: number("--names", 100_000, 1 << 30)?, value };
    let duration = Duration::from_secs(number("--seconds", 3, 3600)?);
    let load = Load::lasting(duration, number("--outstanding", 800, 100_000)? as usize);
    let client = session.client().await?.routed(*session.route());

    let _spinner = call.console.progress("Measuring", None);
    let life = Some(2 * duration + SPARE_LIFE);
    let insert = async |name| client.insert_if(name, &names.value, life, Condition::Always).await;
    let measured = async {
        names.each(&insert).await?;
        let inserts = load.run(async |_| insert(names.any()).await).await?;
        load.run(async |_| client.lookup(names.any()).await)
            .await
            .map(|lookups| [("insert", inserts), ("lookup", lookups)])
    };
    let measured = measured.await;
    let cleaned = names.each(async |name| client.delete(name).await).await;
    let measured = measured.and_then(|measured| cleaned.map(|_| measured)).map_err(Failure::unsure)?;

    let latencies = |measurement: &Measurement| [50.0, 99.0, 99.9].map(|percent| measurement.latency_ms(percent));
    let mut rows = vec![["Request", "Per second", "p50 ms", "p99 ms", "p99.9 ms"].map(String::from)];
    let mut report = Report::new();
    for (request, measurement) in &measured {
        let [p50, p99, p999] = latencies(measurement).map(|ms| format!("{ms:.2}"));
        rows.push([request.to_string(), format!("{:.0}", measurement.per_second()), p50, p99, p999]);
        report = report.field(&format!("{request}s_per_second"), measurement.per_second().round());
        report = report.field(&format!("{request}_p50_p99_p999_ms"), latencies(measurement));
    }
    Ok(report.table(&rows))
}

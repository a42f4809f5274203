//! Two tiers of flumen, with a proxy between them.

use crate::*;
use flumen_testkit::{Direction, Proxy, free_port};

#[test]
fn lines_arrive_once_through_cut_delayed_and_dropped_connections() {
    let dir = tempfile::tempdir().unwrap();
    let (out, log, port) = (dir.path().join("out"), dir.path().join("app.log"), free_port());
    let (proxy, mut lines) = (Proxy::to(port), Lines::new(Format::Access, 0));
    let mut aggregator = flumen(&flow(&avro_source(port, "deflate"), &file_roll(&out)));
    let config = flow(&taildir(dir.path()), &avro_sink(proxy.port(), "deflate"))
        .set("a1.sinks.k1.request-timeout", 1000)
        .set("a1.sinks.k1.connect-timeout", 1000);
    let mut collector = flumen(&config);
    let faults: [&dyn Fn(); 4] = [
        &|| proxy.drop_silently(Direction::Replies),
        &|| proxy.drop_silently(Direction::Requests),
        &|| proxy.delay(Direction::Both, std::time::Duration::from_secs(3)),
        &|| proxy.cut(),
    ];
    lines.append_to(&log, 1);
    for fault in faults {
        wait_for_lines(&out, &lines);
        let connections = proxy.connections();
        fault();
        lines.append_to(&log, 10_000);
        wait_until("a new connection", || proxy.connections() > connections);
        proxy.heal();
    }
    collector.wait_for_metric("SINK.k1", "EventDrainSuccessCount", lines.count());
    assert!(collector.terminate().success() && aggregator.terminate().success());
    report(&out, &lines).assert_exact();
}

#[test]
fn resets_let_a_balancer_use_a_new_aggregator_and_repeat_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let (out, ports, mut lines) = (dir.path().join("out"), [free_port(), free_port()], Lines::new(Format::Access, 0));
    let aggregator =
        |which: usize| flumen(&flow(&avro_source(ports[which], "none"), &file_roll(&out.join(which.to_string()))));
    let (balancer, mut old) = (Proxy::balancing(&ports), aggregator(0));
    let config = flow(&taildir(dir.path()), &avro_sink(balancer.port(), "none"));
    let mut collector = flumen(&config.set("a1.sinks.k1.reset-connection-interval", 1));
    let mut load_until = |what: &str, done: &dyn Fn() -> bool| {
        wait_until(what, || {
            lines.append_to(dir.path().join("app.log"), 100);
            done()
        });
    };
    load_until("traffic at the old aggregator", &|| bytes_in(&out) > 0);
    let mut new = aggregator(1);
    load_until("traffic at the new aggregator", &|| bytes_in(&out.join("1")) > 0);
    let connections = balancer.connections();
    load_until("more resets", &|| balancer.connections() >= connections + 2);

    collector.wait_for_metric("SINK.k1", "EventDrainSuccessCount", lines.count());
    assert!([&mut collector, &mut old, &mut new].into_iter().all(|agent| agent.terminate().success()));
    let report = report(&out, &lines);
    assert!(report.is_exactly_once(), "{report:?}");
}

#[test]
fn an_aggregator_that_stops_under_load_leaves_nothing_in_doubt() {
    let dir = tempfile::tempdir().unwrap();
    let (out, ports, mut lines) = (dir.path().join("out"), [free_port(), free_port()], Lines::new(Format::Access, 0));
    let aggregator =
        |which: usize| flumen(&flow(&avro_source(ports[which], "none"), &file_roll(&out.join(which.to_string()))));
    let (balancer, mut first, mut second) = (Proxy::balancing(&ports), aggregator(0), aggregator(1));
    lines.append_to(dir.path().join("app.log"), 200_000);
    let mut collector = flumen(&flow(&taildir(dir.path()), &avro_sink(balancer.port(), "deflate")));
    wait_until("traffic", || bytes_in(&out) > 0);
    assert!(first.terminate().success());
    lines.append_to(dir.path().join("app.log"), 100);

    collector.wait_for_metric("SINK.k1", "EventDrainSuccessCount", lines.count());
    assert!(collector.terminate().success() && second.terminate().success());
    report(&out, &lines).assert_exact();
}

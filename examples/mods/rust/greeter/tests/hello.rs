use modhost_test::{Network, json};

#[test]
fn greets_and_counts_across_a_restart() {
    let network = Network::setup().config(json!({ "greeting": "Hi" })).start();
    let agent = network.agent("visitor");

    let reply = agent.send("greeter.hello", json!({ "name": "world" })).unwrap();
    assert_eq!(reply, json!({ "text": "Hi, world!", "visits": 1 }));
    assert_eq!(network.emitted("greeter.greeted")[0].payload, reply);

    network.restart();
    agent.send("greeter.hello", json!({ "name": "again" })).unwrap();
    assert_eq!(network.state()["visits visitor"], 2);
}

#[test]
fn refuses_an_empty_name() {
    let network = Network::setup().start();
    let refusal = network.agent("visitor").send("greeter.hello", json!({ "name": "" })).unwrap_err();
    assert_eq!(refusal.code, "invalid");
    assert!(network.state().is_empty());
}

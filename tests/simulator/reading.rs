use ebb_sim::Scenario;

const HEAD: &str = "version: 1\nduration: 5m\nmanifests:\n  - {kind: Function, metadata: {name: hello}, spec: {}}\n";

#[test]
fn a_mistake_is_reported_with_its_line_and_cause() {
    let steps = [
        "{at: 1 fortnight, request: hello}",
        "{at: 10, request: hello}",
        "{at: 6m, request: hello}",
        "{at: 1s, requets: hello}",
        "{at: 1s, request: helo}",
        "{at: 1s, request: Hello}",
        "{at: 1s, request: {function: hello, lasts: 1s}}",
        "{at: 1s}",
        "{at: 1s, request: hello, tap: hello}",
        "{until: 1m, request: hello}",
        "{every: 0s, request: hello}",
        "{api: {fault: flood, for: 1m}}",
        "{api: {fault: delay}}",
        "{api: {fault: delay, for: 1m, only: deployment}}",
        "{scale: {function: hello, replicas: -1}}",
        "{delete: {kind: Secret, name: db}}",
        "{apply: {kind: Function, metadata: {name: other}}}",
        "request hello",
    ];
    let steps = steps.map(|step| format!("{HEAD}steps:\n  - {{tap: hello}}\n  - {step}\n"));
    let others = [
        String::new(),
        "duration: 5m\n".to_owned(),
        "version: 2\nnovel: true\n".to_owned(),
        format!("{HEAD}world: {{routers: 0}}\n"),
        format!("{HEAD}ebb:\n  startAsleap: true\n"),
        format!("{HEAD}files: [absent.yaml]\n"),
        format!("{HEAD}  - {{kind: Function, metadata: {{name: hello}}, spec: {{}}}}\n"),
        format!("{HEAD}  - {{kind: HTTPTrigger, metadata: {{name: route}}}}\n"),
        format!("{HEAD}steps:\n\t- {{tap: hello}}\n"),
    ];
    let errors =
        steps.iter().chain(&others).map(|yaml| yaml.parse::<Scenario>().unwrap_err().to_string());
    insta::assert_snapshot!(errors.collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let yaml = format!(
        "{HEAD}  - kind: Function\n    metadata: {{name: other}}\n    spec:\n      note: |\n        two\n        lines\nsteps: [{{tap: hello}}]\n"
    );
    let windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [format!("\u{feff}{yaml}").into_bytes(), windows.into_bytes(), utf16] {
        std::fs::write(file.path(), bytes).unwrap();
        assert_eq!(Scenario::read(file.path()).unwrap(), yaml.parse().unwrap());
    }
}

#[test]
fn what_kubectl_prints_is_read_as_kubectl_reads_it() {
    let folder = tempfile::tempdir().unwrap();
    let list = "kind: List
items:
  - {kind: HTTPTrigger, metadata: {name: route}}
  - kind: Function
    metadata: {name: app, resourceVersion: '7', labels: {functionUid: other, fission.io/managed-by: me}}
    spec:
      InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}
      podspec:
        volumes: [{name: keys, secret: {secretName: keys, defaultMode: 0644}}]
        containers: [{image: app, ports: [{containerPort: 80}]}]
";
    let steps = "[{at: 5s, request: app}, {at: 9s, patch: {name: app, merge: {spec: null}}}]";
    std::fs::write(folder.path().join("list.yaml"), list).unwrap();
    std::fs::write(
        folder.path().join("scenario.yaml"),
        format!("version: 1\nduration: 1m\nfiles: [list.yaml]\nsteps: {steps}"),
    )
    .unwrap();
    let scenario = Scenario::read(folder.path().join("scenario.yaml")).unwrap();
    assert!(scenario.to_string().contains("defaultMode: 420"));
    let run = scenario.run().unwrap();
    assert_eq!((run.summary().requests(), run.summary().failed_requests()), (1, 0));
}

#[test]
fn a_scenario_may_have_ten_thousand_functions() {
    let spec = "{InvokeStrategy: {ExecutionStrategy: {ExecutorType: container}}, podspec: {containers: [{image: app, ports: [{containerPort: 80}]}]}}";
    let lines = (0..10_000)
        .map(|n| format!("- {{kind: Function, metadata: {{name: f{n}}}, spec: {spec}}}\n"));
    let yaml = format!("version: 1\nduration: 1m\nmanifests:\n{}", String::from_iter(lines));
    assert_eq!(yaml.parse::<ebb_sim::Scenario>().err().map(|error| error.to_string()), None);
}

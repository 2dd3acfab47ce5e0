//! A checkpoint from another build, whose hashes and keys may differ from this one's.

use crate::rendered::RenderedEngine;
use nodesleuth_engine::Engine;
use nodesleuth_proto::report::{Report, UserLimits};
use rmpv::Value;

use crate::fixture::{ClusterFixture, DAY, build_healthy_facts};

fn save_checkpoint(engine: &Engine) -> Value {
    rmp_serde::from_slice(&rmp_serde::to_vec_named(&engine.get_checkpoint()).unwrap()).unwrap()
}

fn load_checkpoint(checkpoint: &Value) -> Engine {
    Engine::from_checkpoint(rmp_serde::from_slice(&rmp_serde::to_vec(checkpoint).unwrap()).unwrap())
}

/// Replaces every occurrence, as a key or as a value.
fn replace_value(tree: &mut Value, old: &Value, new: &Value) {
    match tree {
        _ if tree == old => *tree = new.clone(),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_value(item, old, new)),
        Value::Map(entries) => {
            for (key, value) in entries {
                replace_value(key, old, new);
                replace_value(value, old, new);
            }
        }
        _ => {}
    }
}

fn list_keys(map: &Value) -> Vec<Value> {
    map.as_map().unwrap().iter().map(|(key, _)| key.clone()).collect()
}

#[test]
fn unchanged_facts_keep_a_profile_id_from_another_hash_function() {
    let mut cluster = ClusterFixture::new(3);
    let list_profile_ids =
        |checkpoint: &Value| list_keys(&checkpoint["health"]["census"]["profiles"]);
    let mut checkpoint = save_checkpoint(&cluster.engine);
    let (own_id, foreign_id) = (list_profile_ids(&checkpoint).remove(0), Value::from(12_345));
    replace_value(&mut checkpoint, &own_id, &foreign_id);

    cluster.engine = load_checkpoint(&checkpoint);
    cluster.send_facts("n1", build_healthy_facts());
    assert_eq!(list_profile_ids(&save_checkpoint(&cluster.engine)), [foreign_id]);
}

/// Release 0.1.0 wrote the sample. It holds these findings, keyed by their summaries.
#[test]
fn released_checkpoint_keeps_its_findings_until_they_end() {
    let checkpoint = rmp_serde::from_slice(include_bytes!("checkpoint-0.1.0.msgpack")).unwrap();
    let mut engine = Engine::from_checkpoint(checkpoint);
    let list_summaries = |engine: &mut Engine| -> Vec<String> {
        engine.render_assessment().findings.into_iter().map(|finding| finding.summary).collect()
    };
    let expected = [
        "On 2 nodes, jobs get a memlock of 64 KiB, while a login gets unlimited.",
        "On 2 nodes, jobs ran into their nofile limit.",
        "On 2 nodes, the neighbour table overflowed, which large jobs bring about.",
    ];
    assert_eq!(list_summaries(&mut engine), expected);
    engine = load_checkpoint(&save_checkpoint(&engine));
    assert_eq!(list_summaries(&mut engine), expected);

    let node = engine.get_history().find_node("n00000").unwrap();
    let to = engine.get_last_report_time(node).unwrap() + 10;
    let limits = UserLimits { job: build_healthy_facts().daemon, login: None };
    let report = Report { node: "n00000".into(), to, ..Report::default() };
    engine.add_report(&Report { limits: Some(limits.into()), ..report.clone() });
    assert_eq!(list_summaries(&mut engine), expected[1..]);
    engine.add_report(&Report { to: to + DAY, ..report });
    assert_eq!(list_summaries(&mut engine), [""; 0]);
}

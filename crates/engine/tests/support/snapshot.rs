//! Formats all that the engine says about a scenario, for `insta` to compare.
//!
//! After an intended change, run the tests with `INSTA_UPDATE=always` and review the diff.

use crate::rendered::RenderedEngine;
use std::fmt::Write;

use nodesleuth_engine::Engine;
use serde_json::Value;

/// The assessment as the API serializes it, and the observations on each suspect's first node.
pub fn format_engine_output(engine: &mut Engine) -> String {
    let assessment = engine.render_assessment();
    let mut output = serde_json::to_value(&assessment).unwrap();
    for (index, suspect) in assessment.suspects.iter().enumerate() {
        let node = engine.get_history().find_node(&suspect.nodes[0]).unwrap();
        // `details` repeats `evidence`, from which it is rendered.
        output["suspects"][index].as_object_mut().unwrap().remove("details");
        output["suspects"][index]["observations"] = engine.render_observations(node, None).into();
    }
    let mut text = String::new();
    write_value(&mut text, "", &output);
    text
}

/// One line for each scalar or sentence, so that a diff shows what changed.
fn write_value(text: &mut String, path: &str, value: &Value) {
    let is_word = |item: &Value| item.as_str().is_some_and(|word| !word.contains(' '));
    match value {
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(key, field)| write_value(text, &format!("{path}.{key}"), field));
        }
        Value::Array(items) if !items.iter().all(is_word) => {
            for (index, item) in items.iter().enumerate() {
                write_value(text, &format!("{path}[{index}]"), item);
            }
        }
        _ => writeln!(text, "{path} = {value}").unwrap(),
    }
}

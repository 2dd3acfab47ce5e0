use crate::support::*;

#[test]
fn the_demo_names_the_planted_node_and_none_before_the_fault() {
    for seed in ["1", "2"] {
        let text = answer(nodesleuth().args(["demo", "--seed", seed]));
        let (_, planted) = text.rsplit_once("packets to ").unwrap();
        let planted = planted.split(' ').next().unwrap();
        let verdict = format!("BAD node {planted} ");
        assert_says(&text, &["is simulated", &verdict, "cause: loss", "Evidence"]);
        assert_eq!(text.matches("BAD ").count(), 1, "{text}");
        let (before, _) = text.split_once("starts to drop").unwrap();
        assert_eq!(before.matches("bad: none").count(), 4, "{text}");
    }
}

use std::collections::BTreeSet;

use nodesleuth_proto::host::short_name;
use nodesleuth_proto::hostlist::{HostlistError, MAX_HOSTS, collapse, count, expand, for_each};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn lists_expand_as_slurm_reads_them() {
    for (list, hosts) in [
        ("cn[008-010,3],gpu7", "cn008 cn009 cn010 cn3 gpu7"),
        ("a-03-[01-02]", "a-03-01 a-03-02"),
        ("n[9-11]-ib", "n9-ib n10-ib n11-ib"),
        ("r[1-2]n[1,5]", "r1n1 r1n5 r2n1 r2n5"),
        (" a , b[1, 2],", "a b1 b2"),
        ("", ""),
    ] {
        assert_eq!(expand(list).unwrap().join(" "), hosts);
    }
}

#[test]
fn a_refused_list_yields_no_host() {
    use HostlistError::{Cut, Malformed, TooLarge};
    let many_groups = format!("n{}", "[1]".repeat(100_000));
    for (list, error) in [
        ("cn01,cn0+", Cut),
        ("cn[01-04,1+", Cut),
        ("cn01,cn0...", Cut),
        ("a,n[5-2]", Malformed),
        ("a,n[1-", Malformed),
        ("a,n[]", Malformed),
        ("a,n1]", Malformed),
        ("a,n[1-2-3]", Malformed),
        ("a,n[[1]]", Malformed),
        ("a,n[1234567890123456789012]", Malformed),
        ("None assigned", Malformed),
        ("a,\x1b[2J", Malformed),
        (&many_groups, Malformed),
        ("a,n[0-999999999999999999]", TooLarge),
        ("a,r[1-1000]c[1-1000]n[1-1000]", TooLarge),
        ("a,n[1-200000]", TooLarge),
    ] {
        assert_eq!(for_each(list, |host| panic!("{host} from {list}")), Err(error), "{list:.40}");
    }
    assert_eq!(count("n[1-200000]"), Ok(MAX_HOSTS));
}

#[test]
fn hosts_collapse_into_ranges() {
    let hosts = "n10 n9 n08 cn003 cn001 cn002 cn002 cn007 head r1-ib r2-ib".split(' ');
    assert_eq!(collapse(hosts), "cn[001-003,007],head,n[9,08,10],r[1-2]-ib");
    assert_eq!(collapse(["n9", "n10", "n11"]), "n[9-11]");
}

#[test]
fn a_short_name_has_no_domain_or_capitals() {
    let hosts = ["N01.Example.org", "n01.", "10.1.2.3", "fe80::1"];
    assert_eq!(hosts.map(short_name), ["n01", "n01", "10.1.2.3", "fe80::1"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn collapsing_loses_and_invents_nothing(
        hosts in prop::collection::btree_set("(n|r1n|gpu-)?[019]{0,3}(-ib)?", 0..60),
    ) {
        let hosts: BTreeSet<String> = hosts.into_iter().filter(|host| !host.is_empty()).collect();
        let mut back = expand(&collapse(hosts.iter().map(String::as_str))).unwrap();
        back.sort();
        prop_assert_eq!(back, Vec::from_iter(hosts));
    }

    #[test]
    fn counting_agrees_with_expanding(list in r"(n|é|,|\[|\]|-|[0-9]|\[[0-3]-[0-9],7\]){0,9}") {
        prop_assert_eq!(count(&list), expand(&list).map(|hosts| hosts.len()));
    }
}

#[test]
fn a_sample_holds_the_longest_name_of_each_range() {
    let mut seen = Vec::new();
    let list = "r[1-2]n[8-100,7],gpu";
    let hosts = nodesleuth_proto::hostlist::sample(list, |host| seen.push(host.to_owned()));
    assert_eq!((hosts, seen.join(" ").as_str()), (Ok(189), "r2n100 r2n7 gpu"));
}

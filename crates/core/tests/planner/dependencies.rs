use std::collections::BTreeMap;

use truesync_core::dependencies::{Action::*, *};

fn make_derivation<K: Copy>(output: K, inputs: &[K]) -> Derivation<K, u8> {
    Derivation { output, inputs: inputs.to_vec(), version: 1 }
}

fn make_receipt(output: char, inputs: &[(char, u8)], fingerprint: u8) -> Receipt<char, u8> {
    Receipt { output, inputs: inputs.iter().copied().collect(), version: 1, fingerprint }
}

/// Plans a chain in which `b` depends on `a`, and `a` on the source `s`.
fn plan_chain(sources: &[(char, u8)], receipts: &[Receipt<char, u8>]) -> Vec<(Action, Vec<Reason<char>>)> {
    let derivations = [make_derivation('b', &['a']), make_derivation('a', &['s'])];
    let plan = plan_dependency_updates(&sources.iter().copied().collect(), &derivations, receipts).unwrap();
    plan.updates.into_iter().map(|update| (update.action, update.reasons)).collect()
}

#[test]
fn each_output_has_an_action_and_reasons_in_topological_order() {
    let receipts = [make_receipt('a', &[('s', 1)], 7), make_receipt('b', &[('a', 7)], 8)];
    let expected_wait = (Wait, vec![Reason::InputPending('a')]);
    assert_eq!(plan_chain(&[('s', 1)], &[]), [(Rebuild, vec![Reason::NoReceipt]), expected_wait.clone()]);
    assert_eq!(plan_chain(&[('s', 1)], &receipts), [(Reuse, vec![]), (Reuse, vec![])]);
    assert_eq!(
        plan_chain(&[('s', 2)], &receipts),
        [(Rebuild, vec![Reason::InputChanged('s')]), expected_wait]
    );
    assert_eq!(
        plan_chain(&[], &receipts),
        [(Blocked, vec![Reason::InputGone('s')]), (Blocked, vec![Reason::InputGone('a')])]
    );
}

#[test]
fn a_rebuild_with_the_same_fingerprint_does_not_rebuild_dependents() {
    let get_dependent_action = |fingerprint| {
        plan_chain(
            &[('s', 2)],
            &[make_receipt('a', &[('s', 2)], fingerprint), make_receipt('b', &[('a', 7)], 8)],
        )[1]
        .0
    };
    assert_eq!((get_dependent_action(7), get_dependent_action(9)), (Reuse, Rebuild));
}

#[test]
fn a_new_version_or_a_removed_input_causes_a_rebuild() {
    let old_receipt = Receipt { version: 0, ..make_receipt('a', &[('s', 1), ('t', 1)], 7) };
    assert_eq!(
        plan_chain(&[('s', 1), ('t', 1)], &[old_receipt])[0].1,
        [Reason::VersionChanged, Reason::InputChanged('t')]
    );
}

#[test]
fn a_receipt_without_a_derivation_is_retired_and_is_not_an_input() {
    let plan = plan_dependency_updates(
        &BTreeMap::new(),
        &[make_derivation('b', &['a'])],
        &[make_receipt('a', &[], 7)],
    )
    .unwrap();
    assert_eq!((plan.retired, plan.updates[0].action), (vec!['a'], Blocked));
}

#[test]
fn cycles_and_duplicate_producers_are_errors() {
    let get_plan_error = |derivations: &[_]| {
        plan_dependency_updates(&BTreeMap::from([('s', 1)]), derivations, &[]).unwrap_err()
    };
    assert_eq!(
        get_plan_error(&[
            make_derivation('z', &['a']),
            make_derivation('a', &['b']),
            make_derivation('b', &['a'])
        ]),
        DependencyError::Cycle('a')
    );
    assert_eq!(get_plan_error(&[make_derivation('a', &['a'])]), DependencyError::Cycle('a'));
    assert_eq!(
        get_plan_error(&[make_derivation('a', &[]), make_derivation('a', &['s'])]),
        DependencyError::DuplicateProducer('a')
    );
    assert_eq!(get_plan_error(&[make_derivation('s', &[])]), DependencyError::DuplicateProducer('s'));
}

#[test]
fn a_long_chain_does_not_overflow_the_stack() {
    let derivations: Vec<_> = (1..=200_000).rev().map(|key| make_derivation(key, &[key - 1])).collect();
    let plan = plan_dependency_updates(&BTreeMap::from([(0, 1)]), &derivations, &[]).unwrap();
    assert_eq!((plan.updates[0].action, plan.updates[199_999].output), (Rebuild, 200_000));
}

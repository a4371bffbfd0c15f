//! Determines which derived outputs are stale. Inputs and outputs share one key space, and a fingerprint is any
//! value that changes when the content changes.

use std::{
    collections::{BTreeMap, VecDeque},
    hash::Hash,
};

use foldhash::HashMap;

/// The build rule for one output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Derivation<K = String, F = String> {
    /// The key of the output.
    pub output: K,
    /// The sources and other outputs that it reads.
    pub inputs: Vec<K>,
    /// The version of its implementation and settings.
    pub version: F,
}

/// The record of a completed build.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt<K = String, F = String> {
    /// The key of the output.
    pub output: K,
    /// The fingerprint of each input at build time.
    pub inputs: BTreeMap<K, F>,
    /// The [`Derivation::version`] at build time.
    pub version: F,
    /// The fingerprint of the output.
    pub fingerprint: F,
}

/// The planned action for an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Its receipt is current.
    Reuse,
    /// Build the output now.
    Rebuild,
    /// An input is a pending output. Plan again after that is built.
    Wait,
    /// An input is missing.
    Blocked,
}

impl Action {
    /// A stable name, such as `rebuild`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reuse => "reuse",
            Self::Rebuild => "rebuild",
            Self::Wait => "wait",
            Self::Blocked => "blocked",
        }
    }
}

/// Why an output is not reused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason<K = String> {
    /// The output has never been built.
    NoReceipt,
    /// The receipt's version differs from the derivation's.
    VersionChanged,
    /// This input has another fingerprint, is new, or is no longer declared.
    InputChanged(K),
    /// This input is an output that is not built yet.
    InputPending(K),
    /// This input does not exist, or is an output that is blocked.
    InputGone(K),
}

impl<K> Reason<K> {
    /// A stable name, such as `input_changed`, and the affected input.
    pub fn parts(&self) -> (&'static str, Option<&K>) {
        match self {
            Self::NoReceipt => ("no_receipt", None),
            Self::VersionChanged => ("version_changed", None),
            Self::InputChanged(input) => ("input_changed", Some(input)),
            Self::InputPending(input) => ("input_pending", Some(input)),
            Self::InputGone(input) => ("input_gone", Some(input)),
        }
    }
}

/// The decision about one output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DependencyUpdate<K = String, F = String> {
    /// The key of the output.
    pub output: K,
    /// The planned action.
    pub action: Action,
    /// The reasons for `action`; empty for [`Action::Reuse`].
    pub reasons: Vec<Reason<K>>,
    /// The current fingerprint of each available input. Store these in the receipt after a rebuild.
    pub inputs: BTreeMap<K, F>,
}

/// The result of [`plan_dependency_updates`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DependencyPlan<K = String, F = String> {
    /// One update per derivation, in topological order.
    pub updates: Vec<DependencyUpdate<K, F>>,
    /// The outputs that have a receipt but no derivation.
    pub retired: Vec<K>,
}

/// Why a graph cannot be planned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum DependencyError<K = String> {
    #[error("{0:?} has two producers, or is a source as well; keep one")]
    DuplicateProducer(K),
    #[error("{0:?} has two receipts; keep the latest")]
    DuplicateReceipt(K),
    #[error("{0:?} depends on itself; break the cycle")]
    Cycle(K),
}

impl<K> DependencyError<K> {
    /// A stable name, such as `dependency_cycle`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::DuplicateProducer(_) => "duplicate_producer",
            Self::DuplicateReceipt(_) => "duplicate_receipt",
            Self::Cycle(_) => "dependency_cycle",
        }
    }
}

enum InputState<'a, F> {
    Current(&'a F),
    Pending,
    Missing,
}

/// Assigns an [`Action`] to each output. `sources` has the fingerprint of every current input.
///
/// Rebuild the outputs marked [`Action::Rebuild`], save their receipts, and plan again until no output is marked
/// [`Action::Wait`]. If a rebuild produces the same fingerprint, the dependents of that output are reused.
pub fn plan_dependency_updates<K: Clone + Ord + Hash, F: Clone + Eq>(
    sources: &BTreeMap<K, F>,
    derivations: &[Derivation<K, F>],
    receipts: &[Receipt<K, F>],
) -> Result<DependencyPlan<K, F>, DependencyError<K>> {
    let mut unmatched_receipts = HashMap::default();
    for receipt in receipts {
        if unmatched_receipts.insert(&receipt.output, receipt).is_some() {
            return Err(DependencyError::DuplicateReceipt(receipt.output.clone()));
        }
    }
    let mut input_states: HashMap<_, _> =
        sources.iter().map(|(key, value)| (key, InputState::Current(value))).collect();
    let mut updates = Vec::with_capacity(derivations.len());
    for derivation in sort_topologically(sources, derivations)? {
        let receipt = unmatched_receipts.remove(&derivation.output);
        let update = plan_update(derivation, receipt, &input_states);
        let input_state = match (update.action, receipt) {
            (Action::Reuse, Some(receipt)) => InputState::Current(&receipt.fingerprint),
            (Action::Blocked, _) => InputState::Missing,
            _ => InputState::Pending,
        };
        input_states.insert(&derivation.output, input_state);
        updates.push(update);
    }
    let retired = receipts
        .iter()
        .map(|receipt| &receipt.output)
        .filter(|output| unmatched_receipts.contains_key(output));
    Ok(DependencyPlan { updates, retired: retired.cloned().collect() })
}

fn plan_update<K: Clone + Ord + Hash, F: Clone + Eq>(
    derivation: &Derivation<K, F>,
    receipt: Option<&Receipt<K, F>>,
    input_states: &HashMap<&K, InputState<F>>,
) -> DependencyUpdate<K, F> {
    let (mut inputs, mut pending, mut missing) = (BTreeMap::new(), Vec::new(), Vec::new());
    for input in &derivation.inputs {
        match input_states.get(input) {
            Some(InputState::Current(fingerprint)) => {
                inputs.insert(input.clone(), (*fingerprint).clone());
            }
            Some(InputState::Pending) => pending.push(Reason::InputPending(input.clone())),
            Some(InputState::Missing) | None => missing.push(Reason::InputGone(input.clone())),
        }
    }
    let (action, reasons) = match receipt {
        _ if !missing.is_empty() => (Action::Blocked, missing),
        _ if !pending.is_empty() => (Action::Wait, pending),
        None => (Action::Rebuild, vec![Reason::NoReceipt]),
        Some(receipt) => {
            let changed = inputs
                .iter()
                .filter(|(key, fingerprint)| receipt.inputs.get(key) != Some(fingerprint))
                .map(|(key, _)| key);
            let removed = receipt.inputs.keys().filter(|key| !inputs.contains_key(key));
            let version = (receipt.version != derivation.version).then_some(Reason::VersionChanged);
            let reasons: Vec<_> = version
                .into_iter()
                .chain(changed.chain(removed).cloned().map(Reason::InputChanged))
                .collect();
            (if reasons.is_empty() { Action::Reuse } else { Action::Rebuild }, reasons)
        }
    };
    DependencyUpdate { output: derivation.output.clone(), action, reasons, inputs }
}

fn sort_topologically<'a, K: Clone + Ord + Hash, F>(
    sources: &BTreeMap<K, F>,
    derivations: &'a [Derivation<K, F>],
) -> Result<Vec<&'a Derivation<K, F>>, DependencyError<K>> {
    let mut producers = HashMap::default();
    for (index, Derivation { output, .. }) in derivations.iter().enumerate() {
        if producers.insert(output, index).is_some() || sources.contains_key(output) {
            return Err(DependencyError::DuplicateProducer(output.clone()));
        }
    }
    let iter_producers =
        |index: usize| derivations[index].inputs.iter().filter_map(|input| producers.get(input).copied());
    let indexes = 0..derivations.len();
    let mut in_degrees: Vec<_> = indexes.clone().map(|index| iter_producers(index).count()).collect();
    let mut dependents = vec![Vec::new(); derivations.len()];
    for index in indexes.clone() {
        for producer in iter_producers(index) {
            dependents[producer].push(index);
        }
    }

    let mut ready: VecDeque<_> = indexes.clone().filter(|index| in_degrees[*index] == 0).collect();
    let mut ordered = Vec::with_capacity(derivations.len());
    while let Some(index) = ready.pop_front() {
        ordered.push(&derivations[index]);
        for &dependent in &dependents[index] {
            in_degrees[dependent] -= 1;
            if in_degrees[dependent] == 0 {
                ready.push_back(dependent);
            }
        }
    }
    let Some(mut unresolved_index) = indexes.clone().find(|index| in_degrees[*index] > 0) else {
        return Ok(ordered);
    };
    // An unresolved derivation may be downstream of the cycle, so follow its inputs until an index repeats.
    let mut visited = vec![false; derivations.len()];
    while !std::mem::replace(&mut visited[unresolved_index], true) {
        unresolved_index = iter_producers(unresolved_index)
            .find(|producer| in_degrees[*producer] > 0)
            .unwrap_or(unresolved_index);
    }
    Err(DependencyError::Cycle(derivations[unresolved_index].output.clone()))
}

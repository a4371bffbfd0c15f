//! Parser faults that a test selects with the content of a file.

use std::hint::black_box;

pub(super) fn inject_fault(content: &[u8]) {
    match content {
        b"panic" => panic!(),
        b"infinite loop" => loop {
            black_box(());
        },
        b"stack overflow" => drop(black_box(overflow_stack(0).to_string())),
        b"out of memory" => drop(black_box(vec![0_u8; 8 << 30])),
        _ => {}
    }
}

fn overflow_stack(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box([overflow_stack(depth + 1); 64])[0] }
}

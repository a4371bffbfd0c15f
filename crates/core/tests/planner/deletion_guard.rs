//! The conditions of the deletion guard, each at its boundary.

use truesync_core::deletion_guard::{HoldReason::*, Loss, check_loss};

fn make_loss(lost_count: u64, stored_count: u64) -> Loss<'static> {
    let remaining_count = stored_count - lost_count;
    Loss { lost_count, stored_count, remaining_count, peak_count: stored_count, ..Loss::default() }
}

#[test]
fn each_condition_triggers_exactly_above_its_threshold() {
    let below_peak = |remaining_count| Some(BelowPeak { remaining_count, peak_count: 200 });
    let as_export_suffix = |loss| Loss { is_export_suffix: true, ..loss };
    let cases = [
        ("nothing is lost", make_loss(0, 0), None),
        ("the only document", make_loss(1, 1), Some(EmptyListing)),
        ("all but one of 11", make_loss(10, 11), None),
        ("11 of 44", make_loss(11, 44), None),
        ("11 of 43", make_loss(11, 43), Some(LargeShare { lost_count: 11, stored_count: 43 })),
        (
            "stored_count inflated by earlier attempts",
            Loss { baseline_count: 20, baseline_lost_count: 20, ..make_loss(20, 120) },
            Some(LargeShare { lost_count: 20, stored_count: 20 }),
        ),
        ("exactly 75% of the peak", Loss { peak_count: 200, ..make_loss(20, 170) }, None),
        ("below 75% of the peak", Loss { peak_count: 200, ..make_loss(21, 170) }, below_peak(149)),
        ("one small loss below the peak", Loss { peak_count: 200, ..make_loss(10, 150) }, None),
        (
            "small losses are summed",
            Loss { peak_count: 200, small_loss_total: 10, ..make_loss(1, 150) },
            below_peak(149),
        ),
        (
            "emptied bodies count as lost",
            Loss { remaining_count: 200, emptied_count: 60, ..make_loss(30, 200) },
            below_peak(140),
        ),
        (
            "every body of a small source",
            Loss { remaining_count: 3, emptied_count: 3, ..make_loss(3, 3) },
            None,
        ),
        ("steady turnover", Loss { remaining_count: 100, small_loss_total: 500, ..make_loss(20, 100) }, None),
        (
            "one document that the listing did not cover",
            Loss { uncovered_id: Some("b:1"), ..make_loss(1, 100) },
            Some(Uncovered { external_id: "b:1".to_owned() }),
        ),
        ("an empty directory of 10", Loss { empty_directory: Some(("a/", 10)), ..make_loss(20, 100) }, None),
        (
            "an empty directory of 11",
            Loss { empty_directory: Some(("a/", 11)), ..make_loss(11, 100) },
            Some(EmptyDirectory { directory: "a/".to_owned(), lost_count: 11 }),
        ),
        ("the last 10 records", as_export_suffix(make_loss(10, 200)), None),
        (
            "the last 11 records",
            as_export_suffix(make_loss(11, 200)),
            Some(TruncatedExport { lost_count: 11 }),
        ),
        (
            "turnover, newest first",
            as_export_suffix(Loss { remaining_count: 195, ..make_loss(30, 200) }),
            None,
        ),
        ("no overflow", make_loss(u64::MAX, u64::MAX), Some(EmptyListing)),
    ];
    for (label, loss, expected) in cases {
        assert_eq!(check_loss(&loss), expected, "{label}");
    }
}

use upshift_findings::{Id, table};

#[test]
fn the_table_of_causes_has_every_rules_id_and_no_other() {
    assert_eq!(upshift_diagnosis::finding_ids(), table::CAUSES.ids().map(Id::as_str).collect());
}
